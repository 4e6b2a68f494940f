//! Skills.

use super::first_request;
use crate::support::*;

fn project() -> tempfile::TempDir {
    folder(&[
        ("agents/writer.md", "---\ndescription: Writes\ntools: Read\nskills: style\n---\nWrite."),
        ("skills/style/SKILL.md", "---\nname: style\ndescription: House style\n---\nSee words.md."),
        ("skills/style/words.md", "---\nname: no agent\n---\nShort ones."),
        ("skills/secret/SKILL.md", "---\nname: secret\ndescription: Not for writers\n---\nHush."),
    ])
}

#[tokio::test]
async fn an_agent_is_told_of_its_own_skills_only() {
    let project = project();
    let builder = || Runtime::builder().agents_from(project.path());

    let (writer, other) =
        (first_request(builder(), "writer").await, first_request(builder(), "Explore").await);

    assert_has!(writer.system(), "- style: House style");
    assert!(!writer.system().contains("secret") && !writer.system().contains("words.md"));
    assert!(tool_names(&writer).contains(&"Skill") && !tool_names(&other).contains(&"Skill"));
}

#[tokio::test]
async fn the_skill_tool_loads_a_skill_and_its_files_and_nothing_else() {
    let calls = [
        json!({ "skill": "style" }),
        json!({ "skill": "style", "file": "words.md" }),
        json!({ "skill": "secret" }),
        json!({ "skill": "style", "file": "../secret/SKILL.md" }),
    ];
    let reply = calls.iter().fold(Reply::default(), |reply, call| reply.and_call("Skill", call));
    let (project, model) = (project(), ScriptedModel::new().script("a", [reply, say("done")]));
    let session = start_with(Runtime::builder().model(model).agents_from(project.path()), "").await;

    session.spawn("writer", "write").name("a").await.unwrap().outcome().await.unwrap();

    let results = session.results("a").await;
    for (result, expected) in
        results.iter().zip(["See words.md.", "Short ones.", "no skill \"secret\"", "outside"])
    {
        assert_has!(result, expected);
    }
}
