# torch's default Linux wheels carry CUDA, which is several gigabytes; docker run --gpus all uses it.
# For a smaller image: docker build --build-arg TORCH_INDEX=URL, PyTorch's index of CPU wheels.
# To add extras: docker build --build-arg EXTRAS=parquet,teacher. deploy/kubernetes needs ray,s3.
FROM python:3.12-slim AS build
RUN python -m venv /opt/sedem
ENV PATH=/opt/sedem/bin:$PATH PIP_NO_CACHE_DIR=1
ARG TORCH_INDEX=""
RUN pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch torchvision
COPY . /src
ARG EXTRAS=""
RUN pip install "/src${EXTRAS:+[$EXTRAS]}"

FROM python:3.12-slim
ARG EXTRAS=""
# LightGBM needs libgomp, and KubeRay's readiness probe of a worker runs wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 $(case "$EXTRAS" in *ray*) echo wget ;; esac) \
    && rm -r /var/lib/apt/lists
RUN useradd --uid 10001 --create-home sedem && install -d -o sedem -m 700 /data
COPY --from=build /opt/sedem /opt/sedem
USER 10001
# The daemon refuses to listen here until it has SEDEM_TOKEN_FILE or SEDEM_ALLOW_ANONYMOUS=1.
ENV PATH=/opt/sedem/bin:$PATH \
    SEDEM_LISTEN=0.0.0.0:50051 \
    SEDEM_METRICS_LISTEN=0.0.0.0:9464 \
    SEDEM_DATA_DIR=/data \
    SEDEM_LOG_FORMAT=json
# Pretrained stems are cached in the volume, so that a new container does not download them again.
ENV HF_HUB_CACHE=/data/stems
VOLUME /data
# 8080 is for HTTP and the console, which are off until SEDEM_HTTP_LISTEN=0.0.0.0:8080.
EXPOSE 50051 9464 8080
HEALTHCHECK --interval=15s --start-period=60s CMD ["sedem", "health"]
ENTRYPOINT ["sedem"]
CMD ["serve"]
