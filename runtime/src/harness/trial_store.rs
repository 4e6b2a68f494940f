//! The trials that a suite has paid for, kept so that it can go on after an interruption.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Trial, workspace};
use crate::{Error, SessionId, Usage};

/// One line of the file. The key is a hash of all that decides the trial.
#[derive(Serialize, Deserialize)]
struct Line {
    key: u64,
    #[serde(flatten)]
    news: News,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum News {
    Begun(Begun),
    Trial(Box<Trial>),
}

/// Where to find a trial that has not ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Begun {
    pub(super) session: SessionId,
    pub(super) workspace: PathBuf,
}

#[derive(Debug, Default)]
pub(super) struct TrialStore {
    file: Option<(PathBuf, File)>,
    finished: HashMap<u64, Trial>,
    /// For each key the latest last. An earlier one was started over, since its workspace had gone.
    unfinished: HashMap<u64, Vec<Begun>>,
    /// By the agents and by the judge, in every trial that an earlier run ended.
    pub(super) spent: (Usage, Usage),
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
            let Line { key, news } = serde_json::from_slice(line).map_err(|_| {
                io::Error::other("it is not a suite's checkpoint; name another file")
            })?;
            whole += line.len() as u64;
            match news {
                News::Begun(begun) => store.unfinished.entry(key).or_default().push(begun),
                News::Trial(trial) => {
                    store.spent = (store.spent.0 + trial.usage, store.spent.1 + trial.judge_usage);
                    store.end(key, &trial);
                    store.finished.extend(trial.verdict.is_judged().then_some((key, *trial)));
                }
            }
        }
        file.set_len(whole)?;
        Ok(Self { file: Some((path.into(), file)), ..store })
    }

    pub(super) fn take(&mut self, key: u64) -> Option<Trial> {
        self.finished.remove(&key)
    }

    pub(super) fn begun(&self, key: u64) -> Option<Begun> {
        self.unfinished.get(&key)?.last().cloned()
    }

    /// The sessions whose spending no line of the file has.
    pub(super) fn unfinished_sessions(&self) -> Vec<SessionId> {
        self.unfinished.values().flatten().map(|it| it.session.clone()).collect()
    }

    pub(super) fn begin(&mut self, key: u64, begun: Begun) -> Result<(), Error> {
        self.unfinished.entry(key).or_default().push(begun.clone());
        self.write(key, || News::Begun(begun))
    }

    pub(super) fn record(&mut self, key: u64, trial: &Trial) -> Result<(), Error> {
        self.write(key, || News::Trial(Box::new(trial.clone()))).map(|()| self.end(key, trial))
    }

    /// Removes the file, so that the next run of the suite starts afresh.
    pub(super) fn close(self) -> Result<(), Error> {
        self.unfinished.values().flatten().for_each(|it| workspace::remove(&it.workspace));
        self.file.map_or(Ok(()), |(path, _)| {
            fs::remove_file(&path).map_err(|error| Error::in_file(&path, None, error))
        })
    }

    fn end(&mut self, key: u64, trial: &Trial) {
        let mut begun = self.unfinished.remove(&key).unwrap_or_default();
        begun
            .extract_if(.., |it| Some(&it.session) == trial.session.as_ref())
            .for_each(|it| workspace::remove(&it.workspace));
        self.unfinished.extend((!begun.is_empty()).then_some((key, begun)));
    }

    fn write(&mut self, key: u64, news: impl FnOnce() -> News) -> Result<(), Error> {
        let Some((path, file)) = &mut self.file else { return Ok(()) };
        let write = || {
            file.write_all(
                (serde_json::to_string(&Line { key, news: news() })? + "\n").as_bytes(),
            )?;
            file.sync_data()
        };
        write().map_err(|error| Error::in_file(path, None, error))
    }
}
