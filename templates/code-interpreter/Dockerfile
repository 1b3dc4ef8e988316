FROM base
COPY packages /tmp/packages
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /tmp/packages apt-get install -y --no-install-recommends \
    && rm -r /tmp/packages /var/lib/apt/lists/*
COPY berth_interpreter /usr/lib/python3/dist-packages/berth_interpreter
