//! The trials that a suite has paid for, kept so that it can go on after an interruption.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Trial;
use crate::{Error, Usage};

/// One line of the file. The key is a hash of all that decides the trial.
#[derive(Serialize, Deserialize)]
struct Line {
    key: u64,
    trial: Trial,
}

#[derive(Debug, Default)]
pub(super) struct TrialStore {
    file: Option<(PathBuf, File)>,
    finished: HashMap<u64, Trial>,
    /// By every trial of an earlier sitting, finished or not.
    pub(super) spent: Usage,
}

impl TrialStore {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        Self::read(path).map_err(|error| Error::in_file(path, None, error))
    }

    fn read(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let (mut file, mut bytes) =
            (options.read(true).append(true).create(true).open(path)?, Vec::new());
        file.try_lock().map_err(|_| io::Error::other("another process is running this suite"))?;
        file.read_to_end(&mut bytes)?;

        let (mut store, mut whole) = (Self::default(), 0);
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            // A kill can tear the last line.
            if !line.ends_with(b"\n") && line.iter().zip(br#"{"key":"#).all(|(a, b)| a == b) {
                break;
            }
            let Line { key, trial } = serde_json::from_slice(line).map_err(|_| {
                io::Error::other("it is not a suite's checkpoint; name another file")
            })?;
            (store.spent, whole) = (store.spent + trial.usage, whole + line.len() as u64);
            store.finished.extend(trial.verdict.is_judged().then_some((key, trial)));
        }
        file.set_len(whole)?;
        Ok(Self { file: Some((path.into(), file)), ..store })
    }

    pub(super) fn take(&mut self, key: u64) -> Option<Trial> {
        self.finished.remove(&key)
    }

    pub(super) fn record(&mut self, key: u64, trial: &Trial) -> Result<(), Error> {
        let Some((path, file)) = self.file.as_mut().filter(|_| trial.session.is_some()) else {
            return Ok(());
        };
        let mut write = || {
            file.write_all(
                (serde_json::to_string(&Line { key, trial: trial.clone() })? + "\n").as_bytes(),
            )?;
            file.sync_data()
        };
        write().map_err(|error| Error::in_file(path, None, error))
    }

    /// Removes the file, so that the next run of the suite starts afresh.
    pub(super) fn close(self) -> Result<(), Error> {
        self.file.map_or(Ok(()), |(path, _)| {
            fs::remove_file(&path).map_err(|error| Error::in_file(&path, None, error))
        })
    }
}
