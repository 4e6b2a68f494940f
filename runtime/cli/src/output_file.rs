//! The files that commands write their results to.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use deputize::report::Report;

use crate::output;

/// A path that was found fit to write before any work was paid for.
#[derive(Clone, Debug)]
pub(crate) struct OutputFile(PathBuf);

impl std::str::FromStr for OutputFile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let file = Self(text.into());
        if file.0.is_dir() {
            return Err("it is a folder".into());
        }
        tempfile::tempfile_in(file.folder())
            .map_err(|error| format!("its folder cannot be written to: {}", error.kind()))?;
        Ok(file)
    }
}

impl OutputFile {
    pub(crate) fn write(
        &self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let write = || {
            let mut file = BufWriter::new(std::fs::File::create(&self.0)?);
            contents(&mut file).and_then(|()| file.flush())
        };
        write().with_context(|| format!("{} could not be written", self.0.display()))?;
        output::note(format_args!("Wrote {}", self.0.display()));
        Ok(())
    }

    pub(crate) fn write_report(&self, report: &Report) -> Result<()> {
        self.write(|file| write!(file, "{report}"))
    }

    fn folder(&self) -> &Path {
        self.0.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct ReportFlag {
    /// Write a report, as one HTML page
    #[arg(long = "report", id = "report", value_name = "FILE")]
    pub(crate) file: Option<OutputFile>,
}

impl ReportFlag {
    pub(crate) fn write(&self, report: impl FnOnce() -> Report) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| file.write_report(&report()))
    }
}
