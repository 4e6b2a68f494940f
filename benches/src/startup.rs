//! How long the binary takes, from its start to its exit, when it has next to nothing to do.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::figure::{emit, median};

/// Times the `deputize` that was built beside this program.
pub fn time() -> Result<()> {
    let (binary, empty) =
        (std::env::current_exe()?.with_file_name("deputize"), tempfile::tempdir()?);
    for (workload, argument) in [("startup-version", "--version"), ("startup-demo", "demo")] {
        let once = |_| {
            let started = Instant::now();
            ensure!(
                Command::new(&binary).arg(argument).current_dir(&empty).output()?.status.success()
            );
            Ok(started.elapsed())
        };
        emit(workload, median((0..100).map(once).collect::<Result<Vec<_>>>()?), "s");
    }
    emit("binary", binary.metadata()?.len() as f64 / f64::from(1 << 20), "MiB");
    Ok(())
}
