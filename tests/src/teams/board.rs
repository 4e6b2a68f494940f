//! The task board.

use deputize::session::{TaskChange, TaskId, TaskStatus};

use crate::support::*;

fn set_status(task: &str, status: &str) -> Reply {
    Reply::call("TaskUpdate", json!({ "taskId": task, "status": status }))
}

/// Lists the board, claims the first free task, completes it, and goes round until all is done.
fn teammate(request: &Request) -> Reply {
    let last = request.last_results().first().map_or(("", ""), |it| (&*it.name, &*it.content));
    let id = |line: &str| line.split(' ').next().unwrap().to_owned();
    match last {
        ("TaskUpdate", claimed) if claimed.contains("[in_progress]") => {
            set_status(&id(claimed), "completed")
        }
        ("TaskList", board) if board.lines().all(|it| it.contains("[completed]")) => say("drained"),
        ("TaskList", board) => {
            let mut free =
                board.lines().filter(|it| it.contains("[pending]") && !it.contains("blocked"));
            free.next().map_or_else(|| nap(1), |line| set_status(&id(line), "in_progress"))
        }
        _ => Reply::call("TaskList", "{}"),
    }
}

#[tokio::test(start_paused = true)]
async fn twenty_five_teammates_drain_dependent_tasks_and_each_is_claimed_once() {
    let model = model_fn(|request| async move {
        sleep(Duration::from_millis(100)).await;
        Ok(teammate(&request))
    });
    let session = start(model, "team max_concurrent=25 max_turns=500 max_model_calls=9000").await;
    for number in 1..=50 {
        let after = (number > 10).then(|| TaskId::from(number - 10));
        let details = after.into_iter().fold(TaskChange::default(), TaskChange::blocked_by);
        session.create_task(format!("Part {number}"), details).await.unwrap();
    }

    for index in 0..25 {
        session.hire(&format!("mate{index}")).await;
    }
    assert_eq!(session.quiet().await.unwrap().unwrap().unfinished(), []);

    let changes = session.log().await.all("task.updated");
    let places = |id: u32, status: &str| -> Vec<usize> {
        (0..changes.len())
            .filter(|&at| {
                changes[at]["task"]["id"] == id && changes[at]["task"]["status"] == status
            })
            .collect()
    };
    for id in 1..=50 {
        let [claimed] = places(id, "in_progress")[..] else {
            panic!("task {id} was not claimed just once")
        };
        assert_eq!(places(id, "completed").len(), 1);
        assert!(
            id <= 10 || places(id - 10, "completed")[0] < claimed,
            "task {id} began while blocked"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_cycle_is_refused_and_changes_nothing() {
    let session = start(ScriptedModel::new(), "team").await;
    let first = session.create_task("first", TaskChange::default()).await.unwrap().id;
    let second =
        session.create_task("second", TaskChange::default().blocked_by(first)).await.unwrap().id;
    let third =
        session.create_task("third", TaskChange::default().blocked_by(second)).await.unwrap().id;

    for blocker in [first, third] {
        let refused = session.update_task(first, TaskChange::default().blocked_by(blocker)).await;
        assert_fits!(refused, Err(Error::Refused(Refusal::TaskCycle { .. })));
    }

    assert_eq!(session.log().await.count("task.updated"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_or_closed_owners_task_returns_to_the_pool() {
    let create = |subject: &str| {
        Reply::call("TaskCreate", json!({ "subject": subject, "description": "All of it" }))
    };
    let model = ScriptedModel::new()
        .script("fails", steps![create("one"), set_status("1", "in_progress"), rejection()])
        .script(
            "rests",
            [
                create("two"),
                set_status("2", "in_progress"),
                Reply::call("TaskGet", json!({ "taskId": 2 })),
                say("later"),
            ],
        );
    let session = start(model, "team").await;
    let statuses = async || {
        session.view().board(..).await.unwrap().items.iter().map(|it| it.status).collect::<Vec<_>>()
    };
    session.hire("fails").await.outcome().await.unwrap();
    session.hire("rests").await.outcome().await.unwrap();
    assert_eq!(statuses().await, [TaskStatus::Pending, TaskStatus::InProgress]);
    assert_eq!(session.results("rests").await[2], "#2 [in_progress] two (owner: rests)\nAll of it");

    session.close("rests").await.unwrap();

    assert_eq!(statuses().await, [TaskStatus::Pending; 2]);
}

#[tokio::test]
async fn there_is_no_board_outside_a_team() {
    let refused =
        start(ScriptedModel::new(), "").await.create_task("one", TaskChange::default()).await;

    assert_eq!(refused, Err(Error::Refused(Refusal::NoBoard)));
}
