# Alpine's toolchain links statically, so the image needs nothing but the program.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache build-base
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin decant

FROM scratch
COPY --from=build /source/target/release/decant /decant
USER 65532:65532
ENTRYPOINT ["/decant"]
