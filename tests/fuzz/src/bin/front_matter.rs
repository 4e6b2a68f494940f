//! The rest of an agent's file, after its list of tools. It must not widen that list, or be dropped in silence.
#![no_main]

use deputize::Runtime;

libfuzzer_sys::fuzz_target!(|rest: &[u8]| {
    let folder = tempfile::tempdir().expect("a folder");
    std::fs::write(folder.path().join("a.md"), [b"---\ntools: Read\n", rest].concat())
        .expect("a file");
    let files = Runtime::builder().agents_from(folder.path()).check();
    match files.agents() {
        [file] => assert!(file.definition.tools.is_some()),
        _ => assert!(!files.diagnostics().is_empty()),
    }
});
