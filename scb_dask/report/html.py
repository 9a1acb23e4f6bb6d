"""What the pages share: templates that escape all text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

TEMPLATES = Environment(loader=PackageLoader("scb_dask.report"), autoescape=True, undefined=StrictUndefined)
