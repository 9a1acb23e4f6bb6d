# From the project's root:  docker build -f deploy/Dockerfile -t scb-dask .
FROM python:3.14-slim AS wheel
COPY pyproject.toml README.md /source/
COPY scb_dask /source/scb_dask
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM python:3.14-slim
ARG EXTRAS=s3
# The user cannot write bytecode, and without it a worker takes several times as long to start.
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --compile "$(ls /wheel/*.whl)[$EXTRAS]" \
    && python -m compileall -q -x '/(tests?|idle_test|site-packages)/' /usr/local/lib/python3.14 \
    && useradd --create-home --uid 1000 scb
USER 1000
WORKDIR /home/scb
ENV OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
# Importing scb_dask sets these too. Here they also cover a preload script that imports either library first.
ENV ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1
# No entry point: the same image runs `scb`, `dask scheduler` and `dask worker`.
CMD ["scb", "--help"]
