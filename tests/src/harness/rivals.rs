//! Votes, debates and reviews, what is concluded of a team, and why it failed.

use deputize::harness::{Check, Pattern, Suite, Task};
use deputize::report::Report;

use super::*;
use crate::support::cli::Cli;
use crate::support::mock::Mock;

/// One task under a pattern, whose `n`th agent gives the `n`th answer.
async fn play(pattern: &str, answers: &'static [&str]) -> (Results, Vec<Request>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let seen = asked.clone();
    let agents = answering("rival", move |request| {
        seen.lock().push(request.clone());
        say(answers[request.agent().index().saturating_sub(1)])
    });
    let suite = Suite::new("sums").task(Task::new("a", "6 x 7?").check(Check::number(42).unwrap()));
    let results =
        suite.configuration(agents.pattern(pattern.parse().unwrap())).run().await.unwrap();
    (results, std::mem::take(&mut asked.lock()))
}

#[tokio::test(start_paused = true)]
async fn a_vote_is_of_lone_agents_and_the_commonest_number_wins() {
    let (results, asked) =
        play("vote:5", &["41", "Unsure", "It is 42 <result>", "Unsure", "$42.00"]).await;
    let alone = play("solo", &["42"]).await.1.remove(0);

    let trial = &results.trials[0];
    assert_eq!(
        (&*trial.answer, trial.verdict, trial.usage.total(), trial.delegations),
        ("It is 42 <result>", Verdict::Passed, 500, 5)
    );
    assert!(
        asked.iter().all(|it| (it.system(), it.messages()) == (alone.system(), alone.messages()))
    );
    assert!(
        asked.iter().all(|it| tool_names(it).iter().all(|tool| tool_names(&alone).contains(tool)))
    );
    assert_eq!(play("vote:2", &["1", "2"]).await.0.trials[0].answer, "1");
}

#[tokio::test(start_paused = true)]
async fn debaters_see_the_last_rounds_answers() {
    let (results, asked) = play("debate:2:2", &["40", "42", "42!", "42."]).await;

    assert_eq!((&*results.trials[0].answer, asked.len()), ("42!", 4));
    assert_has!(
        user_text(&asked[2]),
        "6 x 7?",
        "Your earlier answer:\n> 40",
        "Another agent's answer:\n> 42"
    );
}

#[tokio::test(start_paused = true)]
async fn a_draft_is_reviewed_and_revised() {
    let (results, asked) = play("review", &["40", "Two short.", "42"]).await;

    assert_eq!(verdicts(&results), [Verdict::Passed]);
    assert_has!(user_text(&asked[2]), "> 40", "> Two short.");
    assert_has!("vote:0".parse::<Pattern>().unwrap_err(), "1 to 100 agents");
}

#[tokio::test]
async fn a_matrix_makes_a_configuration_for_each_model_pattern_and_cap() {
    let mock = Mock::start(|_| say("4")).await;
    let suite = format!(
        "tasks = [{{ prompt = '2 + 2?', number = 4 }}]\n[matrix]\nmodels = ['openai-chat:a', 'openai-chat:b']
         patterns = ['solo', 'vote:2']\ncaps = [1, 2]\ncommon = {{ base_url = '{}', temperature = 0.5 }}",
        mock.url
    );

    let results = Cli::new(&[("suite.toml", &suite)]).run("bench suite.toml --json").await.json();

    let names: Vec<_> = results["scores"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["configuration"].as_str().unwrap())
        .collect();
    assert_eq!(
        names[..4],
        [
            "openai-chat:a solo",
            "openai-chat:a vote:2 cap 1",
            "openai-chat:a vote:2 cap 2",
            "openai-chat:b solo"
        ]
    );
    assert_eq!((names.len(), mock.seen().len()), (6, 10));
    assert!(mock.seen().iter().all(|it| it.body["temperature"] == 0.5));
}

/// A team that spends three calls on each task and is right on those below `team`, against rivals that are right below `rivals`.
async fn contest(tasks: u32, [team, rivals]: [u32; 2], patterns: &[&str]) -> Results {
    let right_below = |bound: u32, request: &Request| {
        let number: u32 = user_text(request).lines().next().unwrap().parse().unwrap();
        say(if number < bound { "right" } else { "wrong" })
    };
    let lead = answering("team", move |request| match replies(request) {
        0 | 1 => Reply::call("Glob", json!({ "pattern": "*" })),
        _ => right_below(team, request),
    });
    let suite = Suite::new("contest")
        .tasks((0..tasks).map(|it| Task::new(it.to_string(), it.to_string())))
        .check(Check::exact("right"));
    let rival = |pattern: &&str| {
        answering(pattern, move |request| right_below(rivals, request))
            .pattern(pattern.parse().unwrap())
    };
    patterns
        .iter()
        .map(rival)
        .fold(suite.configuration(lead), Suite::configuration)
        .run()
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn one_sentence_says_whether_the_team_won_at_equal_spending() {
    let said = async |tasks, right, patterns: &[&str]| {
        contest(tasks, right, patterns).await.conclusion.unwrap()
    };

    assert_has!(
        said(20, [18, 6], &["vote:3"]).await,
        "\"team\" beat \"vote:3\", the best rival at equal spending: +60.0 points",
        "1.0 times the tokens"
    );
    assert_has!(said(20, [18, 6], &["solo"]).await, "no rival spent as much", "3.0 times");
    assert_has!(said(20, [6, 18], &["solo", "vote:9"]).await, "\"team\" did not beat \"solo\"");
    assert_has!(said(20, [11, 10], &["vote:3"]).await, "too few tasks to tell");
    assert_has!(said(4, [4, 0], &["vote:3"]).await, "too few tasks to tell");
    assert_eq!(contest(2, [1, 1], &[]).await.conclusion, None);
}

#[tokio::test(start_paused = true)]
async fn the_report_opens_trials_and_puts_disagreements_first() {
    let page = Report::of_suite(&contest(3, [2, 1], &["vote:2"]).await).to_string();

    assert_has!(
        page,
        "the frontier",
        "configurations disagree",
        "href=\"#trial-0\">1</a>",
        "id=\"trial-1-agent-2\"",
        "1 under vote:2, repeat 1"
    );
    assert_eq!(page.matches("<tr class=\"rest\">").count(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_trials_log_shows_where_its_effort_went() {
    let look = || Reply::call("Glob", json!({ "pattern": "*" }));
    let team = Configuration::new("team", move |builder| {
        let lead = steps![
            spawn("a").and_call("Agent", background("b")).and_call("Nonesuch", "{}"),
            after(9, rejection())
        ];
        builder.model(
            ScriptedModel::new()
                .script("main", lead)
                .script("a", [look(), look(), look(), say("A")])
                .script("b", [look(), say("B")]),
        )
    });

    let results = Suite::new("waste")
        .task(Task::new("a", "Go").check(Check::exact("x")))
        .configuration(team)
        .run()
        .await
        .unwrap();

    let found = json!(results.trials[0].diagnosis);
    assert_eq!(
        with(found.clone(), &json!({ "unread_results": 2.0, "refused_calls": 1.0, "loops": 1.0 })),
        found
    );
    assert!(found["repeated_work"].as_f64().unwrap() >= 1.0);
}
