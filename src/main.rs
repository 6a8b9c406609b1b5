fn main() -> std::process::ExitCode {
    moorline::main()
}
