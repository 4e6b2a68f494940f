//! Confining a process where there are no namespaces. Landlock only grants, so it cannot protect a
//! path inside a writable one, or hide one.

use std::io;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::unsupported;
use crate::support::process::Sandbox;

/// The newest set of rights that has been tested. An older kernel enforces what it knows of them.
const TESTED: ABI = ABI::V10;
/// What ordinary programs write to. Without a mount namespace these are shared with the user's.
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/shm", "/dev/ptmx", "/dev/pts"];

/// Confines the calling thread, and so all that it starts, for good.
pub(super) fn confine(sandbox: &Sandbox) -> io::Result<()> {
    restrict(sandbox).map_err(unsupported)?;
    // Root's other powers reach past Landlock, to the keys in this process's environment for one.
    let kept = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    let mut held = capabilities(None)?;
    (held.effective, held.permitted, held.inheritable) =
        (held.effective & kept, held.permitted & kept, held.inheritable & kept);
    Ok(set_capabilities(None, held)?)
}

fn restrict(sandbox: &Sandbox) -> Result<(), RulesetError> {
    let mut files = AccessFs::from_write(TESTED);
    // The parts that are promised must hold, or nothing is run.
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V3))?;
    // With the network open, names are often looked up through a local service's socket.
    if sandbox.network || sandbox.unix_sockets {
        files.remove(AccessFs::ResolveUnix);
    }
    if !sandbox.network {
        ruleset = ruleset
            .handle_access(AccessNet::from_all(ABI::V4))?
            .set_compatibility(CompatLevel::BestEffort);
        ruleset =
            ruleset.handle_access(AccessNet::from_all(TESTED))?.scope(Scope::AbstractUnixSocket)?;
    }
    let ruleset = ruleset
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(files)?
        .scope(Scope::Signal)?;
    // A device made inside the workspace would be a way to the whole disk.
    let granted = files & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    ruleset
        .create()?
        .add_rules(path_beneath_rules(&sandbox.writable, granted))?
        .add_rules(path_beneath_rules(DEVICES, granted))?
        .restrict_self()
        .map(drop)
}
