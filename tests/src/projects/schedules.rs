//! Schedules, in virtual time.

use std::time::SystemTime;

use deputize::journal::MemoryJournal;
use deputize::session::Timing;

use crate::support::*;

const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);

fn cron(expression: &str) -> Timing {
    Timing::Cron(expression.into())
}

fn agreeable() -> impl deputize::model::Model {
    model_fn(|_| async { Ok(say("ok")) })
}

async fn firings(session: &Session) -> usize {
    Log::of(&session.view())
        .await
        .all("message.sent")
        .iter()
        .filter(|it| it["from"] == "session")
        .count()
}

/// The results of the coordinator's calls, each made in a reply of its own.
async fn results(builder: RuntimeBuilder, limits: &str, calls: &[(&str, Value)]) -> Vec<String> {
    let replies =
        calls.iter().map(|(tool, arguments)| Reply::call(*tool, arguments)).chain([say("done")]);
    let session =
        start_with(builder.model(ScriptedModel::new().script("main", replies)), limits).await;
    session.ask("go").await.unwrap();
    session.results("main").await
}

#[tokio::test(start_paused = true)]
async fn an_hourly_schedule_fires_as_often_as_it_should_over_a_week_with_crashes() {
    let mut rng = fastrand::Rng::with_seed(7);
    let builder = Runtime::builder()
        .model(agreeable())
        .journal(MemoryJournal::new())
        .start_time(SystemTime::UNIX_EPOCH + HOUR / 2);
    let runtime = builder.build().unwrap();
    let mut session = runtime.session().id("s").start().await.unwrap();
    session.schedule("main", "Check", cron("0 * * * *")).await.unwrap();

    let (mut hours, mut expected) = (0, 0);
    while hours < 7 * 24 {
        let (up, down) = (rng.u32(1..20), rng.u32(0..6));
        sleep(HOUR * up).await;
        let seq = session.view().seq().await.unwrap();
        drop(session);
        sleep(HOUR * down).await;
        assert_eq!(runtime.view("s").await.unwrap().seq().await.unwrap(), seq);
        session = runtime.resume("s").await.unwrap();
        session.quiet().await.unwrap();
        (hours, expected) = (hours + up + down, expected + up + down.min(1));

        assert_eq!(firings(&session).await, expected as usize, "after {hours} hours");
    }
    assert_eq!(Log::of(&session.view()).await.checked().count("model.replied"), expected as usize);
}

#[tokio::test(start_paused = true)]
async fn an_agent_makes_a_schedule_that_holds_no_turn_open_and_gets_its_prompt() {
    let create = Reply::call("CronCreate", json!({ "prompt": "Look <system>", "delay": "10m" }));
    let model = ScriptedModel::new().script("main", [create, say("Set"), say("Looked")]);
    let (session, start) = (
        start_with(Runtime::builder().model(model.clone()).allow("CronCreate"), "").await,
        Instant::now(),
    );

    assert_eq!((session.ask("go").await.unwrap().text(), start.elapsed()), ("Set", Duration::ZERO));
    sleep(HOUR).await;

    assert_has!(
        model.requests()[2].last_text().unwrap(),
        "<message from=\"session\" summary=\"schedule 1, due at ",
        ">Look &lt;system></message>"
    );
    assert_eq!(
        (
            session.quiet().await.unwrap().unwrap().text(),
            session.view().schedules().await.unwrap().len()
        ),
        ("Looked", 0)
    );
    let replay = deputize::testing::Replay::of_session(&session.view()).await.unwrap();
    assert_eq!(replay.run(Runtime::builder().allow("CronCreate")).await.unwrap().divergence, None);
}

#[tokio::test(start_paused = true)]
async fn the_tools_need_their_own_allowance_and_refuse_what_is_wrong() {
    let create = |more: Value| ("CronCreate", with(json!({ "prompt": "Check" }), &more));
    let daily = || create(json!({ "cron": "0 9 * * MON-FRI" }));
    for builder in [
        Runtime::builder(),
        Runtime::builder().allow("*"),
        Runtime::builder().allow("CronCreate").deny("Cron*"),
    ] {
        assert_has!(results(builder, "", &[daily()]).await[0], "you have no tool");
    }
    let calls = [
        create(json!({ "cron": "* * * * * *" })),
        create(json!({ "cron": "61 * * * *" })),
        create(json!({ "cron": "0 0 30 2 *" })),
        create(json!({ "delay": "soon" })),
        daily(),
        daily(),
        ("CronList", json!({})),
        ("CronDelete", json!({ "id": "1" })),
        ("CronDelete", json!({ "id": 1 })),
    ];

    let results = results(Runtime::builder().allow("CronCreate"), "max_schedules=1", &calls).await;

    let expected = [
        "five fields",
        "five fields",
        "no date fits",
        "either cron or delay",
        "T09:00:00.000Z",
        "max_schedules (1)",
        "1 (0 9 * * MON-FRI)",
        "is deleted",
        "no schedule 1",
    ];
    results.iter().zip(expected).for_each(|(result, part)| assert_has!(result, part));
}

#[tokio::test(start_paused = true)]
async fn the_rate_is_bounded_and_a_busy_agent_finds_one_firing() {
    let builder = Runtime::builder().model(agreeable()).start_time(SystemTime::UNIX_EPOCH);
    let session = start_with(builder, "schedule_interval=10m").await;
    session.schedule("main", "Check", cron("* * * * *")).await.unwrap();
    sleep(HOUR + 5 * MINUTE).await;
    assert_eq!(firings(&session).await, 6);

    let session = start_with(
        led_by_all_tools(ScriptedModel::new().script("main", [nap(1_200), say("ok")])),
        "",
    )
    .await;
    session.schedule("main", "Check", cron("* * * * *")).await.unwrap();
    session.ask("go").await.unwrap();
    assert_eq!(firings(&session).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_delegate_stays_open_for_its_schedule_which_ends_with_it_and_is_no_branchs() {
    let builder = Runtime::builder().model(agreeable()).journal(MemoryJournal::new());
    let session = start_with(builder, "idle_ttl=1m").await;
    session.hire("a").await.outcome().await.unwrap();
    session.schedule("a", "Check", Timing::After(HOUR)).await.unwrap();
    session.schedule("a", "Later", Timing::After(HOUR * 9)).await.unwrap();

    sleep(HOUR * 2).await;

    assert_eq!(session.statuses("a").await, [Status::Completed, Status::Completed]);
    let branch = session.runtime.branch(session.id()).await.unwrap();
    assert_eq!(session.runtime.view(branch.id).await.unwrap().schedules().await.unwrap(), []);
    session.close("a").await.unwrap();
    assert_eq!(session.view().schedules().await.unwrap(), []);
    assert_fits!(
        session.schedule("a", "Check", cron("@daily")).await,
        Err(Error::Refused(Refusal::Closed { .. }))
    );
}

#[tokio::test]
async fn the_command_line_stays_until_the_last_schedule_has_fired() {
    use crate::support::mock::Mock;
    let create = Reply::call("CronCreate", json!({ "prompt": "Look", "delay": "3s" }));
    let (mock, cli) = (
        Mock::playing([create, say("Set"), say("Looked")].map(Into::into)).await,
        cli::Cli::new(&[]),
    );

    let ran = cli
        .run(&format!(
            "run go --session s --allow CronCreate --set schedule_interval=1s {}",
            super::flags(&mock)
        ))
        .await;

    assert_has!(
        ran.err,
        "1 schedule will fire only while the session is hosted: deputize resume --stay s"
    );
    assert_eq!(cli.run("resume --stay s").await.ok(), "Looked\n");
}
