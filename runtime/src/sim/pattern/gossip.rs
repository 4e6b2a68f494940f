//! Each peer starts a rumour, and passes each that it hears to a random peer until its hops run out.

use super::{Dice, Message, Reply, Request, Settings, number, replies, work};

pub(super) fn reply(settings: &Settings, request: &Request, dice: &mut Dice) -> Reply {
    let (made, peers, own) = (replies(request.messages()), settings.agents(), number(request));
    let started = (made == 0).then(|| settings.hops());
    let rumours = heard(request.messages()).map(|hops| hops.saturating_sub(1)).chain(started);
    rumours.filter(|&hops| hops > 0 && peers > 1).fold(work(settings, made, dice), |reply, hops| {
        let peer = 1 + (own + dice.below(peers - 1)) % peers;
        reply.and_call(
            "SendMessage",
            format_args!(r#"{{"to":"w{peer}","message":"{hops}","notify":false}}"#),
        )
    })
}

/// The hops left in each message since the last reply.
fn heard(messages: &[Message]) -> impl Iterator<Item = u32> {
    let news =
        messages.iter().rev().take_while(|message| !matches!(message, Message::Assistant(_)));
    let mail = news.filter_map(|message| match message {
        Message::User(mail) => Some(mail),
        _ => None,
    });
    mail.flat_map(|mail| mail.lines())
        .filter_map(|line| line.strip_suffix("</message>")?.rsplit_once('>')?.1.parse().ok())
}
