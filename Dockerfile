# Neither target has ever been built or run: see docs/scaling.md.
#
#   docker build --target cpu -t rlrepro .
#   docker run --rm -v rlrepro-cache:/cache -v "$PWD/runs:/runs" rlrepro \
#       train ga/frostbite-quick --out frostbite
#
# For a GPU, build with --target gpu and run with --gpus all.

FROM ubuntu:24.04 AS base
# g++ stays, because the ops are compiled on first use. The other libraries draw MuJoCo's pictures.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates g++ libegl1 libgl1-mesa-dri python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/rlrepro
ENV PATH=/opt/rlrepro/bin:$PATH PIP_NO_CACHE_DIR=1 RLREPRO_CACHE=/cache RAY_USAGE_STATS_ENABLED=0
COPY . /src
RUN pip install --constraint /src/requirements.lock '/src[box2d,mujoco,ray,sweep]'
WORKDIR /runs
ENTRYPOINT ["rlrepro"]
CMD ["doctor"]

FROM base AS gpu
# TensorFlow's CUDA libraries come from its wheels. The toolkit is only for compiling our kernels.
RUN pip install --constraint /src/requirements.lock '/src[gpu]'
COPY --from=nvidia/cuda:12.8.1-devel-ubuntu24.04 /usr/local/cuda-12.8 /usr/local/cuda
ENV CUDA_HOME=/usr/local/cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility

# Last, so that it is the default.
FROM base AS cpu
