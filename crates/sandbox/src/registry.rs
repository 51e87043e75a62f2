//! A real image registry on loopback, which asks for a login.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;

use crate::flags::free_port;
use crate::process::Guarded;
use crate::{programs, wait_until};

const PASSWORD_HASH: &str = "$2b$04$Iw/igxsCsZA.BgCOOYjVauFBuSkjc54fp4s9VrZhRIb704HGepuOq";

/// Stops when dropped.
pub struct Registry {
    pub address: String,
    _process: Guarded,
    folder: TempDir,
}

impl Registry {
    pub const USER: &str = "pusher";
    pub const PASSWORD: &str = "sesame";

    pub fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let file = |name: &str| folder.path().join(name);
        let address = format!("127.0.0.1:{}", free_port()?);
        fs::write(file("logins"), format!("{}:{PASSWORD_HASH}\n", Self::USER))?;
        let config = json!({
            "version": "0.1",
            "http": {"addr": address},
            "storage": {"filesystem": {"rootdirectory": folder.path()}},
            "auth": {"htpasswd": {"realm": "sandbox", "path": file("logins")}},
        });
        fs::write(file("config.yaml"), config.to_string())?;
        let arguments = ["serve".to_owned(), file("config.yaml").display().to_string()];
        let process = Guarded::run(&programs::registry()?, &arguments, &file("log"))?;
        wait_until("the registry to listen", || TcpStream::connect(&address).is_ok());
        Ok(Self { address, _process: process, folder })
    }

    pub fn digest_of(&self, repository: &str, tag: &str) -> String {
        let link = self.stored(&format!("repositories/{repository}/_manifests/tags/{tag}/current/link"));
        fs::read_to_string(link).expect("the tag is stored")
    }

    pub fn blob(&self, sha256: &str) -> Vec<u8> {
        fs::read(self.stored(&format!("blobs/sha256/{}/{sha256}/data", &sha256[..2])))
            .expect("the blob is stored")
    }

    fn stored(&self, path: &str) -> PathBuf {
        self.folder.path().join("docker/registry/v2").join(path)
    }
}
