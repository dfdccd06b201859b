# From the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t cnvscale:cpu .
#   docker build -f deploy/Dockerfile --target cuda -t cnvscale:cuda .

# Ray and cyvcf2 have no build for Python 3.15. Ray needs one patch version on all nodes, so build both targets together.
FROM python:3.14-slim AS wheel
WORKDIR /source
COPY pyproject.toml README.md ./
COPY cnvscale cnvscale
RUN pip wheel --no-deps --wheel-dir /wheels .

FROM python:3.14-slim AS common
# ray_bootstrap_config.yaml in HOME is the only switch that disables a head's cloud metadata probe.
RUN useradd --create-home --uid 1000 cnvscale && echo '{}' > /home/cnvscale/ray_bootstrap_config.yaml
# Caches go under /tmp, so that the root file system can be read-only.
ENV HOME=/home/cnvscale \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    AWS_EC2_METADATA_DISABLED=true \
    NUMBA_CACHE_DIR=/tmp/cache/numba \
    MPLCONFIGDIR=/tmp/cache/matplotlib \
    XDG_CACHE_HOME=/tmp/cache \
    PIP_NO_CACHE_DIR=1
COPY constraints.txt /opt/constraints.txt
# Every node must run the same Ray, and `rayVersion` in overlays/cluster/cluster.yaml must name it.
RUN echo 'ray==2.61.0' >> /opt/constraints.txt
WORKDIR /home/cnvscale
CMD ["cnvscale", "--help"]

FROM common AS cuda
# PyPI's torch includes the CUDA libraries. The node provides the driver, which GKE mounts at this path.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
RUN pip install --constraint /opt/constraints.txt torch
COPY --from=wheel /wheels /wheels
RUN pip install --constraint /opt/constraints.txt /wheels/*.whl
USER 1000:1000

FROM common AS cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --constraint /opt/constraints.txt --index-url "$TORCH_INDEX" torch
COPY --from=wheel /wheels /wheels
RUN pip install --constraint /opt/constraints.txt /wheels/*.whl
USER 1000:1000
