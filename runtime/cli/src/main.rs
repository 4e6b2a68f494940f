//! The `deputize` command.

fn main() -> std::process::ExitCode {
    deputize_cli::main()
}
