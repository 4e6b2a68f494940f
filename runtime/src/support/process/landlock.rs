//! The sandbox on Linux.

use std::io;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::Sandbox;

/// The newest set of rights that has been tested. An older kernel enforces what it knows of them.
const TESTED: ABI = ABI::V10;

/// Confines the calling thread, and so all that it starts, for good.
pub(super) fn confine(sandbox: &Sandbox) -> io::Result<()> {
    restrict(sandbox).map_err(|error| io::Error::new(io::ErrorKind::Unsupported, error))?;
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
    if sandbox.network {
        // Names are often looked up through a local service's socket.
        files.remove(AccessFs::ResolveUnix);
    } else {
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
        .add_rules(path_beneath_rules(["/dev/null", "/dev/zero"], granted))?
        .restrict_self()
        .map(drop)
}
