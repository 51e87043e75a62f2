//! Container images of one static program, assembled with no Docker.

mod push;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use self::push::Destination;
use crate::build::{Profile, build_static};
use crate::dist::{Platform, sha256};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const NON_ROOT: &str = "65532:65532";

/// Writes the operator's image, and pushes it as `decant` under `registry`.
pub fn run(registry: Option<&str>) -> Result<()> {
    // Before the build, which takes minutes.
    let destination = registry.map(Destination::under).transpose()?;
    let archive = Path::new("target/dist/decant-image.tar");
    let image = write(archive, &build_static("kubectl-decant", "decant", Profile::Release)?, NON_ROOT)?;
    println!("Wrote {}", archive.display());
    if let Some(destination) = destination {
        destination.push(&image)?;
        println!("Pushed {destination}, whose digest is {}", image.manifest.digest());
    }
    Ok(())
}

pub fn folder(profile: Profile) -> Result<PathBuf> {
    Ok(std::path::absolute(format!("target/images/{}", profile.name()))?)
}

/// Fills the [`folder`] with the images for real nodes, and the `decant` that is in one of them.
pub fn for_real_nodes(profile: Profile) -> Result<PathBuf> {
    let folder = folder(profile)?;
    // It runs as root, to listen on port 80.
    write(&folder.join("sample-app.tar"), &build_static("decant-sample-app", "sample-app", profile)?, "0")?;
    let decant = build_static("kubectl-decant", "decant", profile)?;
    write(&folder.join("decant.tar"), &decant, NON_ROOT)?;
    fs::copy(decant, folder.join("decant"))?;
    Ok(folder)
}

fn write(archive: &Path, program: &Path, user: &str) -> Result<Image> {
    ensure!(cfg!(target_os = "linux"), "an image holds a Linux program, so it must be built on Linux");
    let name = program.file_name().and_then(|name| name.to_str()).context("a program's name")?;
    fs::create_dir_all(archive.parent().context("a folder")?)?;
    let image = Image::of(name, fs::read(program)?, user)?;
    fs::write(archive, image.archive(name)?)?;
    Ok(image)
}

struct Blob {
    media_type: &'static str,
    bytes: Vec<u8>,
    sha256: String,
}

impl Blob {
    fn new(media_type: &'static str, bytes: Vec<u8>) -> Self {
        Self { media_type, sha256: sha256(&bytes), bytes }
    }

    fn digest(&self) -> String {
        format!("sha256:{}", self.sha256)
    }

    fn path(&self) -> String {
        format!("blobs/sha256/{}", self.sha256)
    }

    fn descriptor(&self) -> Value {
        json!({"mediaType": self.media_type, "digest": self.digest(), "size": self.bytes.len()})
    }
}

/// It holds no time, so the same program gives the same bytes.
struct Image {
    manifest: Blob,
    config: Blob,
    layer: Blob,
}

fn encode(value: Value) -> Vec<u8> {
    value.to_string().into_bytes()
}

impl Image {
    fn of(name: &str, program: Vec<u8>, user: &str) -> Result<Self> {
        const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
        let layer =
            Blob::new("application/vnd.oci.image.layer.v1.tar", tar([(name.to_owned(), program)], 0o755)?);
        let config = json!({
            "os": "linux",
            "architecture": Platform::here()?.arch,
            "config": {"Entrypoint": [format!("/{name}")], "User": user},
            "rootfs": {"type": "layers", "diff_ids": [layer.digest()]},
        });
        let config = Blob::new("application/vnd.oci.image.config.v1+json", encode(config));
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": config.descriptor(),
            "layers": [layer.descriptor()],
        });
        Ok(Self { manifest: Blob::new(MANIFEST, encode(manifest)), config, layer })
    }

    /// An OCI image layout in a tar file.
    fn archive(&self, name: &str) -> Result<Vec<u8>> {
        let Self { manifest, config, layer } = self;
        let mut tagged = manifest.descriptor();
        tagged["annotations"] = json!({"org.opencontainers.image.ref.name": VERSION});
        // crane and `docker load` go by this list, and not by the index.
        let docker_manifest = json!([{"Config": config.path(), "RepoTags": [format!("{name}:{VERSION}")], "Layers": [layer.path()]}]);
        let lists = [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            ("index.json", json!({"schemaVersion": 2, "manifests": [tagged]})),
            ("manifest.json", docker_manifest),
        ];
        let lists = lists.map(|(path, value)| (path.to_owned(), encode(value)));
        let blobs = [manifest, config, layer].map(|blob| (blob.path(), blob.bytes.clone()));
        tar(lists.into_iter().chain(blobs), 0o644)
    }
}

fn tar(files: impl IntoIterator<Item = (String, Vec<u8>)>, mode: u32) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len().try_into()?);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, path, &bytes[..])?;
    }
    Ok(archive.into_inner()?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::io::Read;

    use super::*;

    fn unpack(archive: &[u8]) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(archive).entries().unwrap() {
            let mut entry = entry.unwrap();
            let path = entry.path().unwrap().display().to_string();
            entry.read_to_end(files.entry(path).or_default()).unwrap();
        }
        files
    }

    #[test]
    fn the_index_leads_to_the_program_by_true_digests() {
        let files = unpack(
            &Image::of("decant", b"the program".to_vec(), NON_ROOT).unwrap().archive("decant").unwrap(),
        );
        let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
        let follow = |descriptor: &Value| {
            let digest = descriptor["digest"].as_str().unwrap().strip_prefix("sha256:").unwrap();
            let bytes = &files[&format!("blobs/sha256/{digest}")];
            assert_eq!(sha256(bytes), digest);
            assert_eq!(descriptor["size"], bytes.len());
            bytes
        };
        let manifest = json(follow(&json(&files["index.json"])["manifests"][0]));
        assert_eq!(
            json(follow(&manifest["config"]))["config"],
            json!({"Entrypoint": ["/decant"], "User": NON_ROOT})
        );
        assert_eq!(unpack(follow(&manifest["layers"][0]))["decant"], b"the program");
    }
}
