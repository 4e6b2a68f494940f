//! Reading what agents are told of their project, once, as their session starts.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use deputize_actors::profile::{Offer, Profiles};
use deputize_actors::protocol::{Catalog, Project, RuleFile, ToolRule};

use crate::support::{places, text_file};
use crate::tool::DeniedPaths;
use crate::{Error, Runtime};

const RULE_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_RULE_BYTES: usize = 64 << 10;
const MAX_IMPORT_DEPTH: usize = 5;

/// The catalog with the project in it, and a warning for each file that was left out or cut.
pub(super) async fn with_project(
    runtime: &Runtime,
    catalog: &Arc<Catalog>,
    offer: &Offer,
    workspace: &Arc<Path>,
) -> Result<(Arc<Catalog>, Vec<String>), Error> {
    let (team, offer, folder) = (catalog.clone(), offer.clone(), workspace.clone());
    let reading = tokio::task::spawn_blocking(move || rules_for(&team, offer, &folder));
    let (rules, warnings) =
        reading.await.map_err(|error| Error::Internal(error.to_string().into()))?;
    let mut project = Project { platform: std::env::consts::OS.into(), git: None, rules };
    if workspace.ancestors().any(|folder| folder.join(".git").exists()) {
        project.git = runtime.inner.toolbox.git_state(workspace).await;
    }
    Ok((Arc::new(Catalog { project: Some(Arc::new(project)), ..(**catalog).clone() }), warnings))
}

/// Reads the rules as the host's denials allow, and again for each definition that has denials of its own.
fn rules_for(
    catalog: &Arc<Catalog>,
    offer: Offer,
    workspace: &Path,
) -> (Vec<RuleFile>, Vec<String>) {
    let private_files = offer.private_files.clone();
    let profiles = Profiles::new(catalog.clone(), offer);
    let read = |definition: &crate::Definition| {
        let mut denials = profiles.denials(definition);
        // Nobody can be asked yet, so a path that needs approval is left out.
        let marks = catalog.marks.ask.iter().filter_map(|text| text.parse::<ToolRule>().ok());
        denials.push(marks.filter(|rule| rule.pattern().is_some()).collect());
        let denies_all = |rule: &ToolRule| rule.names("Read") && rule.pattern().is_none();
        let denied = DeniedPaths::new(&denials, &["Read"], private_files.clone(), workspace).ok();
        denied
            .filter(|_| !denials.iter().flatten().any(denies_all))
            .map(|denied| Reader::read(workspace, denied))
    };
    let Some(Reader { mut files, warnings, .. }) = read(&crate::Definition::default()) else {
        return Default::default();
    };
    let definitions = catalog.delegates.iter().chain([&catalog.coordinator]);
    for definition in definitions.filter(|it| !it.denied_tools.is_empty()) {
        let own = read(definition).map(|it| it.files).unwrap_or_default();
        for file in files.iter_mut().filter(|file| own.iter().all(|it| it.path != file.path)) {
            file.hidden_from.push(definition.name.clone());
        }
    }
    (files, warnings)
}

struct Reader {
    top: PathBuf,
    denied: DeniedPaths,
    /// Real paths.
    seen: BTreeSet<PathBuf>,
    room: usize,
    files: Vec<RuleFile>,
    warnings: Vec<String>,
}

impl Reader {
    fn read(workspace: &Path, denied: DeniedPaths) -> Self {
        let folders = places::project_folders(workspace);
        let top = folders.first().copied().unwrap_or(workspace).into();
        let mut reader = Self {
            top,
            denied,
            seen: BTreeSet::new(),
            room: MAX_RULE_BYTES,
            files: Vec::new(),
            warnings: Vec::new(),
        };
        for folder in folders {
            for file in
                rule_files_in(folder).into_iter().chain(rule_files_in(&folder.join(".claude")))
            {
                reader.add(&file, 0);
            }
        }
        reader
    }

    fn add(&mut self, written: &Path, depth: usize) {
        // Most words that begin with `@` name no file.
        let Some(real) = written.canonicalize().ok().filter(|it| it.is_file()) else { return };
        let is_direct = !written.components().any(|part| part == Component::ParentDir);
        if self.denied.covers(&real, false)
            || is_direct && self.denied.covers(written, false)
            || !self.seen.insert(real.clone())
        {
            return;
        }
        let inside =
            real.strip_prefix(&self.top).ok().filter(|it| !it.iter().any(|part| part == ".git"));
        let Some(path) = inside.map(|it| it.to_string_lossy().replace('\\', "/")) else {
            return self.warn(written, "is outside the project, so agents are not given it");
        };
        let mut text = match text_file::read(&real) {
            Ok(text) if text.trim().is_empty() || self.files.iter().any(|it| it.text == text) => {
                return;
            }
            Ok(text) => text,
            Err(error) => return self.warn(written, &format!("is not given to agents: {error}")),
        };
        if text.len() > self.room {
            self.warn(written, "is cut or left out, since a project's rules are limited to 64 KiB");
            text.truncate(text.floor_char_boundary(std::mem::take(&mut self.room)));
        } else {
            self.room -= text.len();
        }
        let imports = imports(&text);
        self.files.extend((!text.is_empty()).then_some(RuleFile {
            path,
            text,
            hidden_from: Vec::new(),
        }));
        for import in imports.iter().filter(|_| depth < MAX_IMPORT_DEPTH) {
            let in_home =
                import.strip_prefix("~/").zip(places::home()).map(|(rest, home)| home.join(rest));
            self.add(&in_home.unwrap_or_else(|| real.with_file_name(import)), depth + 1);
        }
    }

    fn warn(&mut self, file: &Path, fault: &str) {
        self.warnings
            .push(format!("{} {fault}", file.strip_prefix(&self.top).unwrap_or(file).display()));
    }
}

/// In any letter case, since some file systems would find them so.
fn rule_files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let is_rules = |entry: &std::fs::DirEntry| {
        RULE_FILES.iter().any(|name| entry.file_name().eq_ignore_ascii_case(name))
    };
    let mut files: Vec<PathBuf> = entries.filter(is_rules).map(|entry| entry.path()).collect();
    files.sort();
    files
}

/// The paths that a text names as `@path`, outside its code.
fn imports(text: &str) -> Vec<String> {
    let mut in_block = false;
    let prose = text.lines().filter(|line| {
        let is_fence = ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        in_block ^= is_fence;
        !in_block && !is_fence
    });
    let words = prose.flat_map(|line| line.split('`').step_by(2)).flat_map(str::split_whitespace);
    let paths = words.filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'));
    paths
        .map(|path| path.trim_end_matches(['.', ',', ';', ':', ')', '*', '!', '?']).into())
        .collect()
}
