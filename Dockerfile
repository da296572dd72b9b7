# docker build --target redis -t rustbloom .     or --target valkey
# docker run -p 127.0.0.1:6379:6379 rustbloom --bf.max-key-bytes 4gb

# To keep a volume, name an image no older than the one that wrote it: --build-arg REDIS_IMAGE=redis:8.10
ARG REDIS_IMAGE=redis:8.8.0-trixie
ARG VALKEY_IMAGE=valkey/valkey:9.1.0-trixie

FROM rust:1.95.0-bookworm AS build
WORKDIR /src
COPY . .
RUN make install DESTDIR=/out

FROM $VALKEY_IMAGE AS valkey
COPY --from=build /out/usr/local /usr/local
COPY --chmod=755 scripts/valkey-entrypoint /usr/local/bin/valkey-entrypoint
ENTRYPOINT ["valkey-entrypoint"]
CMD ["valkey-server"]

FROM $REDIS_IMAGE AS redis
COPY --from=build /out/usr/local/bin /usr/local/bin
# The image loads every file in this folder, and a server takes only one module named bf.
COPY --from=build /out/usr/local/lib/librustbloom.so /usr/local/lib/redis/modules/redisbloom.so
