fn main() -> std::process::ExitCode {
    kubectl_decant::main()
}
