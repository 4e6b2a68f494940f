//! The command line, built where the tests can find it.

fn main() -> std::process::ExitCode {
    deputize_cli::main()
}
