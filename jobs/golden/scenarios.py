"""The scenarios, by name. They use only documented commands, flags, Python names and the review page's HTTP routes.

`Session.run_command` explains the placeholders in command lines. Without `{workers}`, a small job runs in process.
"""

import hashlib
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import pandas as pd
from inputs import SAMPLE_RATE_HZ, read_wav
from session import Session, Step

COMMANDS = "demo inspect extract search compare train label sample review adapt score export download run"
CORPUS = "{inputs}/corpus/corpus.csv"
SMALL_CORPUS = "{inputs}/corpus/small.csv"
ANNOTATED_CORPUS = "{inputs}/corpus/annotated.csv"
NEW_VOICES = "{inputs}/new-voices/corpus.csv"
ARCHIVE = "{inputs}/archive/corpus.csv"
RECORDINGS = "{inputs}/recordings"
INTERVIEW = "{inputs}/recordings/interview.wav"

CLASS_MODEL = "../train_classes/model.scb"
NUMERIC_MODEL = "../train_numbers/model.scb"
NORMALISING_MODEL = "../train_speaker_norm/model.scb"
SPEAKER_MODEL = "../train_per_speaker/model.scb"

STUDY_OPTIONS = "--features IS09 --store store.zarr --folds 3 {workers}"
RECIPE = f"{STUDY_OPTIONS} --n 3 --overlap 0.4 --top 40 --selector anova"
GRID = f"{STUDY_OPTIONS} --n 1,3 --overlap 0.4 --top 40 --selector anova"
HTTP_TIMEOUT_SECONDS = 60


def copy_store(session: Session) -> None:
    """Give the scenario its own copy of the corpus's features."""
    shutil.copytree(session.run_scenario("extract") / "store.zarr", "store.zarr")


def fill_answers(session: Session) -> None:
    """Answer each row of answers.csv with its true label, apart from the special answers and a new class."""
    answers = pd.read_csv("answers.csv", dtype=str, keep_default_na=False)
    true_labels = pd.read_csv(session.input_directory / "archive/corpus.csv").set_index("file")["label"]
    answers["label"] = answers["file"].map(true_labels)
    answers.loc[:4, "label"] = ["can't tell", "not speech", "boredom", "boredom", "boredom"]
    answers.to_csv("answers.csv", index=False)


def send_request(session: Session, url: str, form: dict[str, str] | None = None) -> Any:
    """GET `url`, or POST `form` to it. Save the response, and return its body if that is JSON."""
    method = "POST" if form else "GET"
    response = httpx2.request(method, url, data=form, timeout=HTTP_TIMEOUT_SECONDS, trust_env=False)
    content_type = response.headers["content-type"]
    # These two follow the body's wording, which is compared separately.
    headers = {name: value for name, value in response.headers.items() if name not in ("content-length", "etag")}
    result: dict[str, Any] = {"request": f"{method} {url}", "status": response.status_code, "headers": headers}
    if content_type == "application/json":
        result["json"] = response.json()
    elif content_type.startswith("text/html"):
        result["html"] = response.text
    elif content_type.startswith("text/"):
        result["text"] = response.text
    else:
        result["sha256"] = hashlib.sha256(response.content).hexdigest()
    session.save_result("http", result)
    return result.get("json")


def answer_on_page(session: Session, table: str, **options: str) -> None:
    import scb_dask

    with scb_dask.review(table, no_browser=True, **options) as page:
        send_request(session, page.url)
        segments = send_request(session, f"{page.url}data/sheet")["segments"]
        for query in "", "?around":
            send_request(session, f"{page.url}audio/{segments[0]['key']}{query}")
        # The last answer is an invalid class name.
        for segment, answer in zip(segments, ["anger", "not speech", "boredom", "a,b"], strict=False):
            send_request(session, f"{page.url}data/answer", {"key": segment["key"], "before": "", "after": answer})
        send_request(session, f"{page.url}data/answer", {"key": segments[0]["key"], "before": "anger", "after": ""})
        session.save_outcome("review", page)


def review_suspects(session: Session) -> None:
    answer_on_page(session, str(session.run_scenario("search_evidence") / "run/suspects.csv"), out="corrected.csv")


def browse_labels(session: Session) -> None:
    import scb_dask

    with scb_dask.review(session.run_scenario("label_recordings") / "labels.csv", no_browser=True) as page:
        routes = "run recordings recordings?search=call&most=1 timeline?recording=0 strongest?class=0 strongest?class=9"
        for path in "", *(f"data/{route}" for route in routes.split()), "audio/0", "audio/1?around", "audio/9999":
            send_request(session, page.url + path)
        send_request(session, str(httpx2.URL(page.url).join("/wrong-token/")))
        session.save_outcome("review", page)


class SilentRequestHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: Any) -> None:
        pass


def download_from_mirror(session: Session) -> None:
    """Only the published audio passes verification, so a local mirror covers the transfer and two refusals."""
    with zipfile.ZipFile("mirror.zip", "w") as archive:
        archive.write(session.input_directory / "recordings/narrowband.wav", "wav/03a01Fa.wav")
    with ThreadingHTTPServer(("127.0.0.1", 0), SilentRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in "mirror.zip", "missing.zip":
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            session.run_command(f"download emodb --out emodb --url {url}", expect_failure=True)
        server.shutdown()


def run_invalid_commands(session: Session) -> None:
    Path("existing.csv").write_text("a,b\n1,2\n")
    Path("damaged.scb").write_bytes(b"PK\x03\x04 truncated")
    for command in (
        "serach",
        f"search {CORPUS}",
        f"search {CORPUS} --out run --overlap 1.5",
        f"search {CORPUS} --out run --classifier svn {{workers}}",
        f"train {CORPUS} --out model.scb --n 1,3",
        f"train {CORPUS} --out model.scb --keep-labels anger {{workers}}",
        f"inspect {ANNOTATED_CORPUS} --target arousl",
        "inspect missing.csv",
        f"label damaged.scb {NEW_VOICES} --out labels.csv",
        f"label {CLASS_MODEL} {NEW_VOICES} --out existing.csv",
        f"label {CLASS_MODEL} {NEW_VOICES} --out labels.xyz",
        f"label {CLASS_MODEL} {NEW_VOICES} --out labels.csv --keep-labels fear",
        f"label {CLASS_MODEL} {RECORDINGS}/corrupt.wav --out corrupt.csv",
        f"label {NUMERIC_MODEL} {NEW_VOICES} --out labels.csv --also subclips",
        "sample existing.csv --out answers.csv",
        "adapt existing.csv --answers existing.csv --out adapted.csv",
        "review missing.csv --no-browser",
        "run missing.toml",
    ):
        session.run_command(command, expect_failure=True)


def label_in_memory(session: Session) -> None:
    import scb_dask

    clips = pd.read_csv(session.input_directory / "archive/corpus.csv")[:40]
    paths = [session.input_directory / "archive" / name for name in clips["file"]]
    interview = session.input_directory / "recordings/interview.wav"
    samples = read_wav(paths[0])
    for name in "train_classes", "train_numbers", "train_speaker_norm", "train_per_speaker":
        model = scb_dask.load_model(session.run_scenario(name) / "model.scb")
        results = {
            "classes": model.classes,
            "recording": model.label(interview),
            "speakers": model.label(paths, speakers=clips["speaker"].tolist()),
            "array": model.label(samples, SAMPLE_RATE_HZ),
        }
        session.save_result(name, results)
    model = scb_dask.load_model(session.run_scenario("train_classes") / "model.scb")
    sounds = [paths[1].read_bytes(), {"array": samples / 32768, "sampling_rate": 22_050}, interview]
    results = {
        "probabilities": model.predict_proba(sounds),
        "subclips": model.subclips(sounds),
        "silence": model.label(np.zeros((SAMPLE_RATE_HZ, 2)), SAMPLE_RATE_HZ),
        "merged": model.label(paths[::4], merge_labels="happiness=anger", min_confidence=0.7),
        "restricted": model.label(paths[::4], keep_labels=["anger", "sadness"]),
    }
    session.save_result("options", results)


def fit_estimators(session: Session) -> None:
    from dask_ml.wrappers import ParallelPostFit

    import scb_dask

    corpus = session.input_directory / "corpus/corpus.csv"
    data = scb_dask.load_features(corpus, "store.zarr", features="IS09", n=3, quiet=True)
    session.save_result("features", {name: getattr(data, name) for name in ("X", "y", "speakers", "widths", "clips")})
    for options in {}, {"classifier": "joint", "weighting": "anova"}, {"classifier": "rf", "oracle": "vote"}:
        estimator = scb_dask.SCBClassifier(n=3, top=40, **options).fit(data.X[:96], data.y[:96])
        session.save_result("estimator", {"parameters": estimator.get_params(), "y": estimator.predict(data.X[96:])})
    model_path = session.run_scenario("train_speaker_norm") / "model.scb"
    stored = scb_dask.read_store("store.zarr", model_path)
    saved = scb_dask.SavedClassifier(model_path, with_evidence=True)
    results = {
        "clips": stored.clips,
        "parallel": ParallelPostFit(saved).predict_proba(stored.X).compute(scheduler=session.client),
        "normalised": saved.predict_proba(data.X, data.speakers),
        "transformed": saved.transform(data.X[:8]),
    }
    session.save_result("saved", results)


class LevelExtractor:
    names = ("rms", "peak", "slope")

    def __call__(self, signal: np.ndarray, windows: np.ndarray) -> list[list[float]]:
        return [[part.std(), part.max(), np.diff(part).std()] for part in (signal[slice(*span)] for span in windows)]


def call_command_functions(session: Session) -> None:
    """Save the `Outcome` of each command's function."""
    import scb_dask

    corpus, archive = (session.input_directory / name / "corpus.csv" for name in ("corpus", "archive"))
    study = {"features": "IS09", "store": "store.zarr", "client": session.client, "quiet": True}
    recipe = study | {"n": 3, "overlap": 0.4, "classifier": "nb", "top": 40, "folds": 3}
    save = session.save_outcome
    save("inspect", scb_dask.inspect(pd.read_csv(corpus)[:40], audio_root=corpus.parent, features="IS09", quiet=True))
    save("extract", scb_dask.extract(corpus, n=3, overlap=0.4, **study))
    save("export", scb_dask.export(corpus, out="features.parquet", n=3, overlap=0.4, **study))
    save("search", scb_dask.search(corpus, "search", **recipe))
    save("train", scb_dask.train(corpus, "model.scb", **recipe))
    save("score", scb_dask.score("model.scb", archive, "score", quiet=True))
    save("label", scb_dask.label("model.scb", archive, "labels.csv", quiet=True))
    save("sample", scb_dask.sample("labels.csv", "answers.csv", count=30))
    fill_answers(session)
    save("adapt", scb_dask.adapt("labels.csv", "answers.csv", "adapted.csv", quiet=True))
    scb_dask.register_extractor("level", LevelExtractor)
    save("custom", scb_dask.extract(archive, n=3, overlap=0.4, **study | {"features": "level", "store": "level.zarr"}))


SCENARIOS: dict[str, list[Step]] = {
    "help": ["--help", "--version", *(f"{command} --help" for command in COMMANDS.split())],
    "extract": [f"extract {CORPUS} --store store.zarr --features IS09 --n 1,3 --overlap 0.4 {{workers}}"],
    "export": [
        copy_store,
        *(
            f"export {SMALL_CORPUS} --store store.zarr --features IS09 --n {n} --overlap 0.4 --out features.{extension}"
            for n, extension in ((3, "parquet"), (3, "csv"), (1, "arff"))
        ),
        f"export {NEW_VOICES} --store other.zarr --features eGeMAPS,IS10 --n 2 --overlap 0 --out sets.csv {{workers}}",
    ],
    "train_classes": [copy_store, f"train {CORPUS} {RECIPE} --classifier svm --out model.scb"],
    "train_numbers": [copy_store, f"train {ANNOTATED_CORPUS} {RECIPE} --target arousal,valence --out model.scb"],
    "train_speaker_norm": [copy_store, f"train {CORPUS} {RECIPE} --speaker-norm --out model.scb"],
    "train_per_speaker": [
        copy_store,
        f"train {ANNOTATED_CORPUS} {RECIPE} --target diagnosis --per speaker --out model.scb",
        f"train {ANNOTATED_CORPUS} {RECIPE} --target age --per speaker --out age.scb",
    ],
    "train_augmented": [f"train {SMALL_CORPUS} {RECIPE} --augment all --copies 2 --out model.scb"],
    "train_paper_exact": [f"train {SMALL_CORPUS} {STUDY_OPTIONS} --n 2 --paper-exact --top 40 --out model.scb"],
    "inspect": [
        f"inspect {CORPUS} --features IS09",
        f"inspect {ANNOTATED_CORPUS} --features IS09 --target arousal {{workers}}",
        "inspect {inputs}/corpus/raters.csv --features IS09",
        f"inspect {RECORDINGS} --features IS09",
        "inspect ../extract/store.zarr",
        *(f"inspect {model}" for model in (CLASS_MODEL, NUMERIC_MODEL, NORMALISING_MODEL, "general")),
    ],
    "search_classes": [
        copy_store,
        f"search {CORPUS} {GRID} --classifier svm,knn,nb,ridge,joint --oracle max,cumulative,vote,mean "
        f"--baselines log --test {NEW_VOICES} --out run",
    ],
    "search_evidence": [
        copy_store,
        f"search {{inputs}}/corpus/mislabelled.csv {GRID} --classifier ridge --nested --repeats 2 --learning-curve "
        "--by speaker --speaker-norm --out run",
    ],
    "search_numbers": [
        copy_store,
        f"search {ANNOTATED_CORPUS} {GRID} --target arousal,valence --classifier joint,svm,knn --by site --out run",
    ],
    "search_raters": [
        copy_store,
        f"search {{inputs}}/corpus/raters.csv {RECIPE} --classifier joint --out run",
        f"train {{inputs}}/corpus/votes.csv {RECIPE} --votes 'votes_*' --out votes.scb",
    ],
    "search_per_speaker": [
        copy_store,
        f"search {ANNOTATED_CORPUS} {GRID} --target diagnosis --per speaker --classifier ridge --out run",
    ],
    "search_split": [
        copy_store,
        "search {inputs}/corpus/split.csv --features IS09 --store store.zarr --n 1 --classifier ridge --top 40 "
        "--merge-labels happiness=anger --out run {workers}",
    ],
    "compare": [
        f"compare {SMALL_CORPUS} {STUDY_OPTIONS} --classifier smo,dt,knn,log,mlr,nb --out classes",
        f"compare {ANNOTATED_CORPUS} {STUDY_OPTIONS} --target arousal --classifier smo,knn --out numbers",
    ],
    "score": [
        copy_store,
        f"score {CLASS_MODEL} {NEW_VOICES} --out classes",
        f"score {NORMALISING_MODEL} {{inputs}}/segments.csv --out segments {{workers}}",
        f"score {NUMERIC_MODEL} {ANNOTATED_CORPUS} --target valence,arousal --store store.zarr --out numbers",
        f"score {SPEAKER_MODEL} {ANNOTATED_CORPUS} --target diagnosis --store store.zarr --out speakers",
    ],
    "label_formats": [
        *(f"label {CLASS_MODEL} {NEW_VOICES} --out labels.{suffix}" for suffix in ("csv", "tsv", "parquet", "jsonl")),
        f"label {CLASS_MODEL} {NEW_VOICES} --out merged.csv --merge-labels happiness=anger --min-confidence 0.8",
        f"label {CLASS_MODEL} {NEW_VOICES} --out restricted.csv --keep-labels anger,sadness",
    ],
    "label_recordings": [
        f"label {CLASS_MODEL} {RECORDINGS} --out labels.csv --also subclips,textgrid,audacity",
        f"label {CLASS_MODEL} {RECORDINGS} --out workers.parquet --also subclips {{workers}}",
        f"label {CLASS_MODEL} {INTERVIEW} --out fixed.csv --segment fixed --window 3",
        f"label {CLASS_MODEL} {NEW_VOICES} --out speech.csv --segment speech",
    ],
    "label_long": [
        f"label {NORMALISING_MODEL} {{inputs}}/long --out labels.parquet --store store.zarr {{workers}}",
        # The second run resumes from the journal.
        f"label {NORMALISING_MODEL} {{inputs}}/long --out labels.parquet --store store.zarr {{workers}}",
        f"label {NORMALISING_MODEL} store.zarr --out stored.parquet",
    ],
    "label_channels": [
        f"label {NORMALISING_MODEL} {RECORDINGS}/call.wav --out split.csv --split-channels --also textgrid,audacity",
        f"label {CLASS_MODEL} {RECORDINGS}/call.wav --out right.csv --channel right",
    ],
    "label_given_segments": [
        f"label {CLASS_MODEL} {INTERVIEW} --out rttm.csv --segments {{inputs}}/interview.rttm",
        f"label {CLASS_MODEL} {INTERVIEW} --out grid.csv --segments {{inputs}}/interview.TextGrid --also textgrid",
        f"label {NORMALISING_MODEL} {{inputs}}/segments.csv --out table.csv --assume-speech",
    ],
    "label_numbers": [
        f"label {NUMERIC_MODEL} {RECORDINGS} --out labels.csv --also textgrid,audacity --store store.zarr",
        f"label {NUMERIC_MODEL} {ARCHIVE} --out workers.parquet {{workers}}",
        f"label {NUMERIC_MODEL} store.zarr --out stored.jsonl",
    ],
    "label_speakers": [
        f"label {SPEAKER_MODEL} {NEW_VOICES} --out classes.csv",
        f"label ../train_per_speaker/age.scb {NEW_VOICES} --out numbers.csv",
        f"label {NORMALISING_MODEL} {ARCHIVE} --out normalised.parquet --also subclips --store store.zarr {{workers}}",
        f"label {NORMALISING_MODEL} store.zarr --out stored.parquet --also subclips",
    ],
    "label_store": [f"label {CLASS_MODEL} ../extract/store.zarr --out labels.parquet --also subclips"],
    "label_large_store": [
        f"train {SMALL_CORPUS} {STUDY_OPTIONS} --n 20 --overlap 0.9 --top 20 --selector anova --out model.scb",
        "label model.scb {inputs}/windows.csv --out audio.parquet --store windows.zarr --assume-speech {workers}",
        "label model.scb windows.zarr --out stored.parquet {workers}",
    ],
    "label_general": [f"label general {INTERVIEW} {RECORDINGS}/narrowband.wav --out labels.parquet {{workers}}"],
    "label_own_cluster": [
        partial(
            Session.run_command,
            command=f"label {CLASS_MODEL} {NEW_VOICES} --out labels.csv --workers 2 --dashboard off",
            in_subprocess=True,
        )
    ],
    "adapt": [
        f"label {CLASS_MODEL} {ARCHIVE} --out labels.csv",
        "sample labels.csv --count 25 --out answers.csv",
        "sample labels.csv --count 15 --seed 1 --out answers.csv",
        fill_answers,
        "adapt labels.csv --answers answers.csv --out adapted.csv",
        "adapt labels.csv --answers answers.csv --out workers.parquet {workers}",
        f"label adapted.csv.run/model.scb {NEW_VOICES} --out next.csv",
        "inspect adapted.csv.run/model.scb",
    ],
    "review_answers": [
        "sample ../label_recordings/labels.csv --count 8 --out answers.tsv",
        partial(answer_on_page, table="answers.tsv"),
    ],
    "review_labels": [browse_labels],
    "review_suspects": [review_suspects],
    "run": [f"label {CLASS_MODEL} {NEW_VOICES} --out first.csv", "run first.csv.run/job.toml --out second.csv"],
    "demo": ["demo --out demo {workers}"],
    "download": [download_from_mirror],
    "refusals": [run_invalid_commands],
    "python_labeler": [label_in_memory],
    "python_estimators": [copy_store, fit_estimators],
    "python_commands": [copy_store, call_command_functions],
}
