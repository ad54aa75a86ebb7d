# docker build -t tokmend .
# docker run --rm -e HF_TOKEN -v tokmend:/data -v "$PWD/tokmend.toml:/data/tokmend.toml:ro" tokmend
#
# Old loaders, which --runtime installs, have no wheels for newer Pythons.
FROM python:3.11-slim AS build
COPY . /src
RUN python -m venv /opt/tokmend \
 && /opt/tokmend/bin/pip install --no-cache-dir --constraint /src/requirements.lock "/src[postgres,cluster]"
# tokmend also looks for loaders under its own prefix, so the default ones need no network or volume.
RUN UV_NO_CACHE=1 XDG_CACHE_HOME=/opt/tokmend/share /opt/tokmend/bin/tokmend runtimes install

FROM python:3.11-slim
COPY --from=build /opt/tokmend /opt/tokmend
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home tokmend \
 && install -d -o 10001 -g 10001 /data
ENV PATH=/opt/tokmend/bin:$PATH XDG_CACHE_HOME=/data/cache
USER 10001:10001
# Holds the settings, the database, the report and the cache.
VOLUME /data
WORKDIR /data
ENTRYPOINT ["tokmend"]
CMD ["run"]
