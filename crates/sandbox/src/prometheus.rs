//! A real Prometheus on loopback, with one alert that a test turns on and off.

use std::path::PathBuf;

use serde_json::json;

use crate::flags::free_port;
use crate::process::Guarded;
use crate::programs::of_prometheus;
use crate::{Sandbox, wait_until};

pub struct Prometheus {
    pub url: String,
    process: Option<Guarded>,
    folder: PathBuf,
    starts: usize,
}

impl Prometheus {
    pub const ALERT: &str = "StorageDegraded";

    /// It is not running yet.
    pub fn beside(sandbox: &Sandbox) -> Self {
        let url = format!("http://127.0.0.1:{}", free_port().expect("a free port"));
        Self { url, process: None, folder: sandbox.file("prometheus"), starts: 0 }
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Starts it afresh, with the alert firing or not, and returns once it says so.
    pub fn restart(&mut self, is_firing: bool) {
        self.stop();
        self.starts += 1;
        let folder = self.folder.join(self.starts.to_string());
        std::fs::create_dir_all(&folder).expect("room for a folder");
        let rules = json!([
            {"alert": Self::ALERT, "expr": format!("vector({}) == 1", u8::from(is_firing))},
            {"record": "evaluated", "expr": "vector(1)"},
        ]);
        let config = json!({"global": {"evaluation_interval": "200ms"}, "rule_files": ["rules.yaml"]});
        for (name, text) in
            [("rules.yaml", json!({"groups": [{"name": "test", "rules": rules}]})), ("config.yaml", config)]
        {
            std::fs::write(folder.join(name), text.to_string()).expect("room for a file");
        }
        let arguments = [
            format!("--config.file={}", folder.join("config.yaml").display()),
            format!("--storage.tsdb.path={}", folder.join("data").display()),
            format!("--web.listen-address={}", self.url.trim_start_matches("http://")),
        ];
        let program = of_prometheus("prometheus").expect("Prometheus is installed");
        self.process =
            Some(Guarded::run(&program, &arguments, &folder.join("log")).expect("Prometheus starts"));
        // An alert shows only from its second evaluation on.
        let series = if is_firing { "ALERTS" } else { "evaluated" };
        wait_until("Prometheus to evaluate its rules", || {
            let mut promtool = std::process::Command::new(crate::promtool().expect("promtool is installed"));
            let output = promtool.args(["query", "instant", &self.url, series]).output();
            output.is_ok_and(|output| output.stdout.starts_with(series.as_bytes()))
        });
    }
}
