//! Versions, pinning, and the nine ways in which a roster can be wrong.

use deputize::definition::{Registry, RosterError};
use deputize::journal::MemoryJournal;

use crate::support::*;

fn tester(prompt: &str) -> Definition {
    Definition::new("tester", "Tests").prompt(prompt)
}

fn lead(roster: &[&str]) -> Definition {
    Definition::new("lead", "Leads").roster(roster.iter().copied())
}

async fn with_tester(model: ScriptedModel) -> (Runtime, Registry) {
    let runtime = Runtime::builder().model(model).journal(MemoryJournal::new()).build().unwrap();
    let registry = runtime.registry().unwrap();
    registry.publish(tester("v1")).await.unwrap();
    (runtime, registry)
}

#[tokio::test]
async fn a_pinned_roster_is_unmoved_by_a_publish() {
    let model = ScriptedModel::new().script("tester", [say("ok")]);
    let (runtime, registry) = with_tester(model.clone()).await;
    let prompt_in = async |session: &Session| {
        session.spawn("tester", "test").await.unwrap().outcome().await.unwrap();
        model.requests().pop().unwrap().system().to_owned()
    };
    let new_session = async || runtime.session().coordinator("lead").start().await.unwrap();
    registry.publish(lead(&["tester"])).await.unwrap();

    assert_eq!(registry.publish(tester("v2")).await.unwrap().version, 2);
    let early = new_session().await;
    assert_eq!(prompt_in(&early).await, "v1");

    let kept = registry.publish(Definition::new("lead", "Leads well")).await.unwrap();
    assert_eq!(
        kept.definition.roster.unwrap(),
        ["tester@1"],
        "an update that omits the roster keeps it"
    );

    registry.publish(lead(&["tester"])).await.unwrap();
    assert_eq!(prompt_in(&new_session().await).await, "v2");
    assert_eq!(prompt_in(&early).await, "v1", "a session keeps what it started with");
}

#[tokio::test]
async fn only_a_change_makes_a_version() {
    let (_runtime, registry) = with_tester(ScriptedModel::new()).await;

    let mut versions = Vec::new();
    for prompt in ["v1", "v2", "v2", "v1"] {
        versions.push(registry.publish(tester(prompt)).await.unwrap().version);
    }

    assert_eq!(versions, [1, 2, 2, 3]);
    assert_eq!(registry.get("tester@2").await.unwrap().definition.prompt, "v2");
}

#[tokio::test]
async fn only_a_rosters_members_are_spawned_and_a_self_copy_cannot_delegate() {
    let kind = |name, kind: &str| with(foreground(name), &json!({ "subagent_type": kind }));
    let calls = Reply::call("Agent", kind("a", "Explore"))
        .and_call("Agent", kind("b", "fork"))
        .and_call("Agent", kind("copy", "lead"));
    let model =
        ScriptedModel::new().script("main", [calls, say("done")]).script("copy", [say("ok")]);
    let (runtime, registry) = with_tester(model.clone()).await;
    registry.publish(lead(&["tester", "self"])).await.unwrap();

    runtime
        .session()
        .coordinator("lead")
        .set("max_depth", "3")
        .start()
        .await
        .unwrap()
        .ask("go")
        .await
        .unwrap();

    let last = model.requests().pop().unwrap();
    assert_eq!(
        last.last_results().iter().map(|it| it.is_error).collect::<Vec<_>>(),
        [true, true, false]
    );
    assert!(!tool_names(&model.requests_of("copy")[0]).contains(&"Agent"));
}

#[tokio::test]
async fn each_fault_of_a_roster_is_its_own_error() {
    let (_runtime, registry) = with_tester(ScriptedModel::new()).await;
    registry.publish(Definition::new("boss", "Leads too").roster(["tester"])).await.unwrap();
    registry.publish(Definition::new("retired", "Is gone")).await.unwrap();
    registry.archive("retired").await.unwrap();
    let fault = async |roster: &[&str]| match registry.publish(lead(roster)).await {
        Err(Error::Roster(fault)) => fault,
        other => panic!("{roster:?} gave {other:?}"),
    };

    assert_eq!(fault(&[]).await, RosterError::Size { entries: 0 });
    assert_eq!(fault(&["tester"; 21]).await, RosterError::Size { entries: 21 });
    assert_eq!(fault(&["self", "self"]).await, RosterError::SecondSelf);
    assert_fits!(fault(&["@1"]).await, RosterError::MalformedEntry { .. });
    for entry in ["tester@0", "tester@-1", "tester@1.5", "tester@latest"] {
        assert_fits!(fault(&[entry]).await, RosterError::InvalidVersion { .. });
    }
    assert_fits!(fault(&["nobody"]).await, RosterError::UnknownAgent { archived: false, .. });
    assert_fits!(fault(&["retired"]).await, RosterError::UnknownAgent { archived: true, .. });
    assert_fits!(fault(&["tester@2"]).await, RosterError::UnknownVersion { latest: 1, .. });
    assert_fits!(fault(&["boss"]).await, RosterError::NestedCoordinator { .. });
    assert_fits!(fault(&["tester", "tester@1"]).await, RosterError::Duplicate { .. });
    let malformed = super::load(&[("lead.md", "---\nname: lead\nroster: {tester: 1}\n---\n")]);
    assert_has!(super::faults(&malformed), RosterError::Malformed);
    assert_eq!(registry.list().await.unwrap().len(), 3, "a refused roster publishes nothing");
}
