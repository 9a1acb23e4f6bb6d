"""Make and load small corpora of empty files."""

from scb_dask.corpus.load import load_corpus
from scb_dask.settings import CorpusSettings


def load(*sources, **options):
    return load_corpus(CorpusSettings.parse({"corpus": list(sources), **options}))


def folder(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def table(root, text, name="table.csv"):
    (root / name).write_text(text, "utf-8")
    return root / name


def pairs(corpus):
    return sorted(zip(corpus.table["speaker"], corpus.table["label"], strict=True))
