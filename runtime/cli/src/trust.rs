//! Using what a project asks for if the user has trusted it, and saying so if not.

use deputize::recipe::{ProjectTrust, Recipe};

use crate::output;

pub(crate) fn apply_or_mention(recipe: &mut Recipe) {
    // Whatever keeps it from being read is reported as the runtime is built.
    let Ok(trust) = ProjectTrust::read(&recipe.workspace) else { return };
    if trust.is_granted() {
        return trust.apply(recipe);
    }
    let named = recipe.permissions.mcp_config.iter().chain(&recipe.access.config);
    let named: Vec<_> = named.filter_map(|path| path.canonicalize().ok()).collect();
    let unused = trust.files().iter().filter(|it| !named.contains(&it.path));
    let files: Vec<_> =
        unused.filter_map(|it| it.path.file_name()).map(|it| it.to_string_lossy()).collect();
    if !files.is_empty() {
        let why = if trust.has_lapsed() {
            "have changed since you trusted them"
        } else {
            "are not trusted"
        };
        output::warning(format_args!(
            "the servers, allowances or providers in {} {why}, so they are not used; `deputize trust` shows them",
            files.join(" and ")
        ));
    }
}
