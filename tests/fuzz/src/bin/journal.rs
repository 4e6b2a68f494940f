//! A session's events as JSON Lines. Whatever they say, reading them gives a state or an error.
#![no_main]

use deputize::Runtime;
use deputize::event::Event;
use deputize::journal::{Journal, MemoryJournal};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut events: Vec<Event> =
        text.lines().filter_map(|it| serde_json::from_str(it).ok()).collect();
    let Some(id) = events.first().map(|it| it.session.clone()) else { return };
    // So that lines which are moved or dropped reach the fold.
    for (seq, event) in (1..).zip(&mut events) {
        (event.seq, event.session) = (seq, id.clone());
    }
    deputize_fuzz::block_on(async {
        let journal = MemoryJournal::new();
        journal.create(&id, events).await.ok()?;
        let view = Runtime::builder().journal(journal).build().ok()?.view(&id).await.ok()?;
        for agent in view.agents(..).await.ok()?.items {
            view.thread(agent.id, ..).await.ok()?;
        }
        let _ = (
            view.runs(..).await,
            view.last_turn().await,
            view.workflow().await,
            view.approvals().await,
        );
        view.board(..).await.ok()
    });
});
