//! The repository that a worktree's commands use in place of the main one.
//!
//! Worktrees share their objects, branches and stash, so a command that could commit could destroy
//! them all. Instead, before an agent's first command its worktree is *lent*: `.git` is pointed at a
//! private repository, which reads the main one's objects and settings and has copies of its refs.
//! When the run ends the worktree is *taken back*: its commits are fetched, and it is an ordinary
//! worktree again. The main repository lists it throughout.
//!
//! ```text
//! ROOT/                the checkout
//! ROOT.private/git/    the private repository, which commands can write to
//! ROOT.private/refs    the refs that it was given
//! ROOT.private/lent    the worktree as JSON, while it is lent
//! ```
//!
//! Each step can be repeated after a crash.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use deputize_actors::protocol::Worktree;

use super::git::{Git, Refs, parse_refs};
use super::lfs;
use crate::support::text_file;
use crate::tool::builtin::change::replace;

const HEADS: &str = "refs/heads/";
/// Named, so that no setting can name another. It is made to serve repositories that are not trusted.
const UPLOAD_PACK: &str = "--upload-pack=git-upload-pack";
/// No setting can turn a path into a URL that runs a program.
const ONLY_PATHS: [&str; 4] = ["-c", "protocol.allow=never", "-c", "protocol.file.allow=always"];

/// The folder outside a worktree that its commands must be able to write to.
pub(in crate::tool) fn private_git_dir(root: &Path) -> PathBuf {
    folder(root).join("git")
}

fn folder(root: &Path) -> PathBuf {
    root.with_added_extension("private")
}

pub(super) struct PrivateRepository<'a> {
    git: &'a Git,
    worktree: &'a Worktree,
    folder: PathBuf,
    git_dir: PathBuf,
}

impl<'a> PrivateRepository<'a> {
    pub(super) fn of(git: &'a Git, worktree: &'a Worktree) -> Self {
        let root = &worktree.root;
        Self { git, worktree, folder: folder(root), git_dir: private_git_dir(root) }
    }

    /// The lent worktree that a folder is in, if any.
    pub(super) fn lent_around(path: &Path) -> Option<Worktree> {
        path.ancestors().find_map(|root| {
            let lent: Worktree =
                serde_json::from_slice(&fs::read(folder(root).join("lent")).ok()?).ok()?;
            (lent.root == root).then_some(lent)
        })
    }

    pub(super) fn is_lent(&self) -> bool {
        self.folder.join("lent").exists()
    }

    pub(super) async fn lend(&self) -> io::Result<()> {
        if self.is_lent() {
            return Ok(());
        }
        let listing = [
            "for-each-ref",
            "--format=%(objectname) %(refname)",
            HEADS,
            "refs/tags",
            "refs/remotes",
        ];
        let refs = parse_refs(&self.main().run(&listing).await?);
        if self.git_dir.exists() {
            self.catch_up(&refs).await?;
        } else {
            self.create(&refs).await?;
        }
        self.point_at(&self.git_dir)?;
        replace(&self.folder.join("lent"), &serde_json::to_vec(self.worktree)?)
    }

    pub(super) async fn take_back(&self) -> io::Result<()> {
        let Worktree { root, git_dir, .. } = self.worktree;
        if self.is_lent() {
            self.save_commits().await?;
            let git = self.git.of(git_dir, root).writing(self.worktree.common_dir());
            git.without_local_filters().await?.run(&["reset", "--quiet", "--mixed"]).await?;
            fs::remove_file(self.folder.join("lent"))?;
        }
        if self.folder.exists() { self.point_at(git_dir) } else { Ok(()) }
    }

    /// Moves the worktree's branch to the agent's work. Each other branch of the agent's that has
    /// commits which would be left out is saved beside it, as `BRANCH-NAME`.
    pub(super) async fn save_commits(&self) -> io::Result<()> {
        let (main, mut refs) = (self.main(), self.changed_refs().await?);
        refs.retain(|name, _| name == "HEAD" || name.starts_with(HEADS));
        if refs.is_empty() {
            return Ok(());
        }

        let fetch = ONLY_PATHS.into_iter().chain(["fetch", "--quiet", UPLOAD_PACK]);
        let nothing_else =
            ["--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules"];
        let wanted =
            [super::text(&self.git_dir)?].into_iter().chain(refs.keys().map(String::as_str));
        main.run(&fetch.chain(nothing_else).chain(wanted).collect::<Vec<_>>()).await?;
        let (from, to) = (self.git_dir.clone(), self.worktree.common_dir().to_owned());
        tokio::task::spawn_blocking(move || lfs::copy_objects(&from, &to)).await??;

        self.move_branches(&refs).await
    }

    async fn move_branches(&self, changed: &Refs) -> io::Result<()> {
        let (main, own) = (self.main(), self.branch());
        let tip = &self.tip(changed).await?;
        for (name, id) in changed.iter().filter(|(name, _)| *name != "HEAD") {
            if !main.holds(tip, id).await {
                let name = if *name == own { "earlier" } else { name.trim_start_matches(HEADS) };
                main.run(&["update-ref", &format!("{own}-{}", name.replace('/', "-")), id]).await?;
            }
        }
        main.run(&["update-ref", "-m", "deputize: the agent's commits", &own, tip]).await?;
        let checkout = main.of(&self.worktree.git_dir, self.worktree.common_dir());
        let head = changed.get("HEAD").unwrap_or(tip);
        let (attach, detach) =
            (["symbolic-ref", "HEAD", &own], ["update-ref", "--no-deref", "HEAD", head]);
        checkout.run(if tip == head { &attach } else { &detach }).await.map(drop)
    }

    /// The commit that has the agent's work, which is usually its `HEAD`.
    async fn tip(&self, changed: &Refs) -> io::Result<String> {
        let (main, own, given) = (self.main(), self.branch(), self.given_refs()?);
        let id_of = |name: &str| changed.get(name).or(given.get(name));
        // In mid-rebase, `HEAD` lacks the commits that are yet to be picked.
        let rebased = ["rebase-merge", "rebase-apply"].iter().find_map(|folder| {
            id_of(text_file::read(&self.git_dir.join(folder).join("head-name")).ok()?.trim_end())
        });
        // After `checkout --orphan` there is no `HEAD`.
        let Some(head) = rebased.or(changed.get("HEAD")).or(id_of(&own)) else {
            return main.run(&["rev-parse", "--verify", &own]).await;
        };
        // An agent that has only gone to look at an older commit or another branch keeps its own.
        let is_given = given.values().any(|id| id == head);
        Ok(match changed.get(&own) {
            Some(work) if is_given || main.holds(work, head).await => work.clone(),
            _ => head.clone(),
        })
    }

    /// Whether the agent has made a branch, a tag or a stash.
    pub(super) async fn holds_work(&self) -> io::Result<bool> {
        let is_work = |name: &String| name != "HEAD" && !name.starts_with("refs/remotes/");
        Ok(self.own_refs().await?.keys().any(is_work))
    }

    pub(super) async fn has_stash(&self) -> io::Result<bool> {
        Ok(self.own_refs().await?.contains_key("refs/stash"))
    }

    /// The refs that the agent has made or moved.
    pub(super) async fn own_refs(&self) -> io::Result<Refs> {
        if self.git_dir.exists() { self.changed_refs().await } else { Ok(Refs::new()) }
    }

    pub(super) async fn remove(&self) -> io::Result<()> {
        if self.folder.exists() { tokio::fs::remove_dir_all(&self.folder).await } else { Ok(()) }
    }

    /// It is made under another name, where no command can reach it half done.
    async fn create(&self, refs: &Refs) -> io::Result<()> {
        let (Worktree { root, git_dir, base, .. }, common) =
            (self.worktree, self.worktree.common_dir());
        let (real, draft) = (self.git.of(git_dir, root), self.folder.join("draft"));
        self.remove().await?;
        fs::create_dir_all(draft.join("refs"))?;

        let head = match real.run(&["symbolic-ref", "HEAD"]).await {
            Ok(branch) => format!("ref: {branch}"),
            Err(_) => real.run(&["rev-parse", "HEAD"]).await?,
        };
        // Git reads `core.bare` and the like before it follows an include, and again afterwards.
        let mut config = String::new();
        for file in [common.join("config"), git_dir.join("config.worktree")] {
            add_setting(&mut config, "include.path", super::text(&file)?);
        }
        let (format, hooks) =
            (if base.len() == 64 { "sha256" } else { "sha1" }, real.hooks().await?);
        // These two may come from an `includeIf` that only the main repository's path fits.
        let who = real
            .run(&["config", "--get-regexp", r"^user\.(name|email)$"])
            .await
            .unwrap_or_default();
        let settings = [
            ("core.repositoryFormatVersion", "1"),
            ("extensions.objectFormat", format),
            ("core.bare", "false"),
            ("core.hooksPath", &hooks),
            ("lfs.storage", "lfs"),
            ("gc.auto", "0"),
        ];
        for (key, value) in
            settings.into_iter().chain(who.lines().filter_map(|it| it.split_once(' ')))
        {
            add_setting(&mut config, key, value);
        }
        let objects = super::text(&common.join("objects"))?.to_owned();
        for (name, text) in
            [("HEAD", head), ("config", config), ("objects/info/alternates", objects)]
        {
            replace(&draft.join(name), format!("{text}\n").as_bytes())?;
        }
        for (from, name) in [
            (&**git_dir, "index"),
            (git_dir, "info/sparse-checkout"),
            (common, "info/attributes"),
            (common, "info/exclude"),
            (common, "shallow"),
        ] {
            // Through a link, an agent could have any file copied to where it can read it.
            let file = from.join(name);
            if file.is_file() && file.canonicalize()? == file {
                fs::create_dir_all(draft.join("info"))?;
                fs::copy(&file, draft.join(name))?;
                // Git trusts what an index says of files only if it is newer than they are.
                fs::File::options()
                    .append(true)
                    .open(draft.join(name))?
                    .set_modified(file.metadata()?.modified()?)?;
            }
        }
        write_refs(&draft.join("packed-refs"), refs)?;
        write_refs(&self.folder.join("refs"), refs)?;
        fs::rename(draft, &self.git_dir)
    }

    /// Brings in what people did while the agent was idle: commits in the worktree itself, and on
    /// the branches that the agent has left alone.
    async fn catch_up(&self, refs: &Refs) -> io::Result<()> {
        let private = self.git.of(&self.git_dir, &self.worktree.root).writing(&self.git_dir);
        let (mut given, changed) = (self.given_refs()?, self.changed_refs().await?);
        for (name, id) in refs.iter().filter(|(name, _)| name.starts_with(HEADS)) {
            let is_stale = given.get(name) != Some(id) && !changed.contains_key(name);
            if is_stale && private.run(&["update-ref", name, id]).await.is_ok() {
                given.insert(name.clone(), id.clone());
            }
        }
        let real = self.git.of(&self.worktree.git_dir, &self.worktree.root);
        let head = real.run(&["rev-parse", "HEAD"]).await?;
        let own = self.branch();
        if changed.get("HEAD").or(changed.get(&own)).or(given.get(&own)) != Some(&head) {
            private.run(&["read-tree", &head]).await?;
            private.run(&["update-ref", "HEAD", &head]).await?;
        }
        write_refs(&self.folder.join("refs"), &given)
    }

    /// The private repository's `HEAD`, and those of its refs that are not as they were given.
    async fn changed_refs(&self) -> io::Result<Refs> {
        let listing = ["ls-remote", UPLOAD_PACK, super::text(&self.git_dir)?];
        let listed = self.main().run(&[&ONLY_PATHS[..], &listing].concat()).await?;
        let (mut refs, given) = (parse_refs(&listed), self.given_refs()?);
        refs.retain(|name, id| given.get(name) != Some(id));
        Ok(refs)
    }

    fn given_refs(&self) -> io::Result<Refs> {
        Ok(parse_refs(&fs::read_to_string(self.folder.join("refs"))?))
    }

    fn point_at(&self, git_dir: &Path) -> io::Result<()> {
        let link = format!("gitdir: {}\n", super::text(git_dir)?);
        replace(&self.worktree.root.join(".git"), link.as_bytes())
    }

    fn main(&self) -> Git {
        let common = self.worktree.common_dir();
        self.git.of(common, common).writing(common)
    }

    fn branch(&self) -> String {
        format!("{HEADS}{}", self.worktree.branch)
    }
}

fn add_setting(config: &mut String, key: &str, value: &str) {
    let (section, name) = key.split_once('.').unwrap_or_default();
    let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let _ = writeln!(config, "[{section}]\n\t{name} = \"{value}\"");
}

fn write_refs(path: &Path, refs: &Refs) -> io::Result<()> {
    let lines = refs.iter().flat_map(|(name, id)| [id, " ", name, "\n"]);
    replace(path, lines.collect::<String>().as_bytes())
}
