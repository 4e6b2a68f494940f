//! Simulating a user's own behaviours, tools and workflows.

use deputize::workflow::{Flow, WorkflowError};

use super::*;

#[test]
fn a_behaviour_of_your_own_calls_tools_of_your_own() {
    let naps = Naps::default();
    let tool = naps.tool();
    let simulation = simulation("fanout", "delegate.latency=1s")
        .runtime(move |builder| builder.tool(tool.clone()))
        .behaviour(|request, _| match (request.origin().parent, replies(request)) {
            (None, 0) => spawn_workers(12),
            (Some(_), 0) => nap(60),
            _ => say("Done."),
        });
    assert_eq!(makespan(&sound(&simulation)), secs(2 * 62));
    assert_eq!(naps.finished(), 12);
}

async fn relay(flow: Flow, legs: u32) -> Result<u32, WorkflowError> {
    for leg in 0..legs {
        flow.ask(format!("leg-{leg}"), "general-purpose", "Run").await?;
        flow.sleep(format!("rest-{leg}"), secs(3600)).await?;
    }
    Ok(legs)
}

#[test]
fn a_workflow_of_your_own_survives_crashes_and_repeats_from_its_seed() {
    let simulation =
        simulation("fanout", "sessions=3 faults.crash=0.2").host(|arrival| async move {
            let workflow = arrival.runtime().workflow("relay").id(arrival.id().as_str());
            assert_eq!(workflow.start(relay, 4).await?.result().await?, 4);
            Ok::<_, Error>(())
        });
    let run = sound(&simulation);
    assert!(run.resumes > 0 && makespan(&run) > secs(4 * 3610), "{run:?}");
    assert_eq!(run.outcomes, [("completed", 12)].into());
    assert_eq!(run.digest, sound(&simulation).digest);
}

#[test]
fn host_code_that_fails_or_hangs_is_reported() {
    let simulation = simulation("fanout", "sessions=2").host(|arrival| async move {
        if arrival.id().as_str() == "sim-1" { Err("no luck") } else { std::future::pending().await }
    });
    let expected = [("no luck".into(), 1), ("it never returned".into(), 1)];
    assert_eq!(simulation.run().unwrap().host_errors, expected.into());
}
