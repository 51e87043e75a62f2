//! kubectl runs this to complete `kubectl decant`.

mod launcher;

fn main() -> std::process::ExitCode {
    launcher::launch(&["__complete"])
}
