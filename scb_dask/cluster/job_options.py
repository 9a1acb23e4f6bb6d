"""What a worker job asks of its queue: the user's options, then the site's configuration, then our defaults."""

import math
import shlex
import sys
from datetime import time
from numbers import Real
from pathlib import PurePath
from typing import Annotated, Any, NamedTuple

import dask
from dask.utils import parse_bytes, parse_timedelta
from distributed import Security
from pydantic import AfterValidator, BeforeValidator, InstanceOf, PositiveInt, TypeAdapter, ValidationError

from scb_dask.cluster.local import LOOPBACK, dashboard_options
from scb_dask.errors import ScbError
from scb_dask.settings import Computing

DEFAULT_SIZE = {"cores": 1, "memory": "4GB"}
DEFAULT_WALLTIME = "02:00:00"
# Grid Engine gives several cores only through a parallel environment, and this is the usual name for one host's.
DEFAULT_PARALLEL_ENVIRONMENT = "smp"
# A smaller `memory` is a number without its unit, which Dask reads as bytes.
MIN_MEMORY_BYTES = 10**6


class OptionType(NamedTuple):
    annotation: Any
    description: str


def _validate_memory(memory: str) -> str:
    if parse_bytes(memory) < MIN_MEMORY_BYTES:
        raise ValueError(memory)
    return memory


# A flag gives 90 as an integer, a job file 04:00:00 as a time, and Python a directory as a Path.
Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, Real | time | PurePath) else value)]
TEXT = OptionType(Text, "text")
BOOLEAN = OptionType(bool, "true or false")
COUNT = OptionType(PositiveInt, "a whole number from 1")
# A flag gives only one text, which dask-jobqueue would take letter by letter.
TEXT_LIST = OptionType(
    list[Text] | Annotated[Text, AfterValidator(lambda text: [text])], "text, or a list of texts in a job file"
)
# dask-jobqueue converts and checks no option. Those that are not listed are TEXT.
OPTION_TYPES = {
    "security": OptionType(bool | InstanceOf[Security], BOOLEAN.description),
    "memory": OptionType(Annotated[Text, AfterValidator(_validate_memory)], "a size with its unit, such as 4GB"),
    "death_timeout": OptionType(Annotated[Text, AfterValidator(parse_timedelta)], "a duration, such as 90s"),
    "scheduler_options": OptionType(dict[str, Any], "a table in a job file, or a dictionary in Python"),
    **dict.fromkeys(["nanny", "use_stdin"], BOOLEAN),
    **dict.fromkeys(["cores", "processes", "job_cpu", "ncpus", "mem"], COUNT),
    **dict.fromkeys(["worker_extra_args", "job_extra_directives", "job_directives_skip"], TEXT_LIST),
    **dict.fromkeys(["job_script_prologue", "extra", "job_extra", "header_skip", "env_extra"], TEXT_LIST),
}


def convert_option(name: str, value: Any) -> Any:
    """Return a user's value with the type that dask-jobqueue expects for the option `name`."""
    option_type = OPTION_TYPES.get(name, TEXT)
    try:
        return None if value is None else TypeAdapter(option_type.annotation).validate_python(value)
    except ValidationError, LookupError:  # The second is from parse_timedelta.
        # The value is not quoted, as it can hold a secret.
        raise ScbError(f"The cluster option {name} must be {option_type.description}.") from None


def job_options(settings: Computing, given: dict[str, Any]) -> dict[str, Any]:
    """The keywords for dask-jobqueue, which must have been imported."""
    kind = settings.cluster.kind
    site = _site_configuration(given.get("config_name", kind))
    chosen = site | given
    options = dict(given)
    for name, default in DEFAULT_SIZE.items():
        options[name] = chosen.get(name) or default
    options["walltime"] = chosen.get("walltime", DEFAULT_WALLTIME)
    options.setdefault("job_name", site.get("name") or "scb-worker")
    # One thread for each worker, so that a crash is blamed on the right file.
    options.setdefault("processes", options["cores"])
    if options["processes"] > options["cores"]:
        raise ScbError(f"A job of {options['cores']} cores cannot run {options['processes']} processes. Raise cores.")
    options.setdefault("python", shlex.quote(site.get("python") or sys.executable))
    # dask-jobqueue takes any value but None for TLS.
    options["security"] = options.get("security", True) or None
    options["shared_temp_directory"] = chosen.get("shared_temp_directory") or "."
    # A worker serves status pages with no password, and by default on the cluster's network.
    options["worker_extra_args"] = ["--dashboard-address", f"{LOOPBACK}:0", *_get_list(chosen, "worker_extra_args")]
    for name in ("job_extra_directives", "job_directives_skip", "job_script_prologue"):
        options[name] = _get_list(chosen, name)
    scheduler = (site.get("scheduler_options") or {}) | dashboard_options(settings)
    if "host" in options:
        scheduler["host"] = options.pop("host")
    options["scheduler_options"] = scheduler | (given.get("scheduler_options") or {})
    if kind == "lsf":
        options["walltime"] = _lsf_walltime(options["walltime"])
        options["use_stdin"] = convert_option("use_stdin", chosen.get("use_stdin")) is not False
    if kind == "sge":
        environment = options.pop("parallel_environment", DEFAULT_PARALLEL_ENVIRONMENT)
        options["job_extra_directives"] += _sge_requests(options, environment, chosen.get("resource_spec") or "")
    return options


def _site_configuration(section: str) -> dict[str, Any]:
    """What Dask's configuration says of a queue, without the values that dask-jobqueue itself ships."""
    key = f"jobqueue.{section}"
    shipped = dask.config.get(key, {}, config=dask.config.merge(*dask.config.defaults))
    # A site's file may repeat a shipped value, and then means it.
    written = dask.config.get(key, {}, config=dask.config.collect())
    return {
        name.replace("-", "_"): value
        for name, value in dask.config.get(key, {}).items()
        if name in written or value != shipped.get(name)
    }


def _get_list(options: dict[str, Any], name: str) -> list[str]:
    return convert_option(name, options.get(name) or [])


def _lsf_walltime(walltime: object) -> object:
    """LSF takes [hours:]minutes, where the other queues take hours:minutes:seconds."""
    parts = str(walltime).split(":")
    if len(parts) != 3 or not all(part.isdecimal() for part in parts):
        return walltime
    hours, minutes, seconds = map(int, parts)
    hours, minutes = divmod(60 * hours + minutes + math.ceil(seconds / 60), 60)
    return f"{hours:02}:{minutes:02}"


def _sge_requests(options: dict[str, Any], environment: str, resources: str) -> list[str]:
    """dask-jobqueue asks Grid Engine for neither cores nor memory. A request of the user's or the site's stands."""
    asked = " ".join([resources, *options["job_extra_directives"]])
    requests = []
    if options["cores"] > 1 and "-pe" not in asked.split():
        requests.append(f"-pe {environment} {options['cores']}")
    if not any(name in asked for name in ("mem_free=", "h_rss=", "h_data=", "mem=")):
        # Grid Engine counts memory for each core.
        mebibytes = math.ceil(parse_bytes(options["memory"]) / options["cores"] / 2**20)
        requests.append(f"-l mem_free={mebibytes}M")
    return requests
