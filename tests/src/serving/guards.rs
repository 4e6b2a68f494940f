//! What the listener refuses. Every request here goes to a server of the test's own, on loopback.

use super::*;
use crate::support::cli::Cli;

fn server() -> Server {
    Server::new(&team(&Naps::default()).build().unwrap())
}

async fn status(url: &str, headers: &[(&str, &str)]) -> u16 {
    let request = headers
        .iter()
        .fold(post(url), |request, (name, value)| request.header(*name, value.as_bytes()));
    request.json(&initialize()).send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn host_and_origin_must_be_loopback_or_allowed() {
    let server = listen(server().allow_host("Agents.Example")).await;
    let cases = [
        ("host", "localhost:1", 200),
        ("host", "[::1]", 200),
        ("host", "agents.example", 200),
        ("host", "other.example", 403),
        ("host", "localhost.other.example", 403),
        ("host", "192.0.2.1", 403),
        ("origin", "http://localhost:3000", 200),
        ("origin", "https://agents.example", 200),
        ("origin", "https://other.example", 403),
        ("origin", "null", 403),
    ];
    for url in [server.mcp_url(), server.a2a_url()] {
        for (name, value, expected) in cases {
            assert_eq!(status(&url, &[(name, value)]).await, expected, "{url} {name}: {value}");
        }
    }
}

#[tokio::test]
async fn a_token_is_needed_on_every_route() {
    let server = listen(server().token("sesame").public()).await;
    for url in [
        server.mcp_url(),
        server.a2a_url(),
        format!("{}/.well-known/agent-card.json", server.a2a_url()),
    ] {
        for shown in ["", "Bearer", "Bearer sesam", "Bearer sesame2", "Basic sesame"] {
            assert_eq!(status(&url, &[("authorization", shown)]).await, 401, "{url} {shown}");
        }
    }
    assert_eq!(
        status(&server.mcp_url(), &[("authorization", "bearer sesame"), ("host", "192.0.2.1")])
            .await,
        200
    );
}

#[tokio::test]
async fn bodies_and_connections_are_bounded_while_others_go_on() {
    let server = listen(server().max_sessions(2)).await;
    let mut stream = tokio::net::TcpStream::connect(server.address()).await.unwrap();
    let head = b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: 5000000\r\n\r\n";
    tokio::io::AsyncWriteExt::write_all(&mut stream, head).await.unwrap();
    let mut answer = [0; 12];
    tokio::io::AsyncReadExt::read_exact(&mut stream, &mut answer).await.unwrap();
    assert_eq!(&answer, b"HTTP/1.1 413");

    let url = server.mcp_url();
    let mut statuses = futures::future::join_all((0..5).map(|_| status(&url, &[]))).await;
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 503, 503, 503]);
    assert_eq!(status(&url, &[("mcp-session-id", "é")]).await, 503);
    assert_eq!(
        post(&url).json(&rpc(1, "tools/call", &json!({}))).send().await.unwrap().status(),
        400
    );
    assert_eq!(status(&server.a2a_url(), &[]).await, 200);
}

#[tokio::test]
async fn dropping_the_handle_closes_the_port_and_ends_the_work() {
    let naps = Naps::default();
    let runtime = team(&naps).build().unwrap();
    let server = listen(Server::new(&runtime)).await;
    let message = json!({ "message": { "messageId": "1", "role": "ROLE_USER", "parts": [{ "text": "nap" }] } });
    let waiting =
        tokio::spawn(post(&server.a2a_url()).json(&rpc(1, "SendMessage", &message)).send());
    eventually(|| naps.in_flight() == 1).await;

    let address = server.address();
    drop(server);
    // A child that another test is starting holds a copy of every socket for a moment.
    eventually(|| std::net::TcpListener::bind(address).is_ok() && naps.in_flight() == 0).await;
    assert_has!(waiting.await.unwrap().unwrap().text().await.unwrap(), "suspended");
}

/// Each is refused before any socket is made.
#[tokio::test]
async fn another_address_takes_both_a_flag_and_a_token() {
    for (server, why) in [
        (server(), "not loopback"),
        (server().token("t"), "not loopback"),
        (server().public(), "needs a token"),
        (server().public().token(" "), "empty"),
    ] {
        assert_has!(server.listen(([192, 0, 2, 1], 0)).await.unwrap_err(), why);
    }
    let cli = Cli::new(&[]);
    assert_has!(cli.run("serve --listen 192.0.2.1:1").await.failed(2), "--public");
    assert_has!(cli.run("serve --listen 192.0.2.1:1 --public").await.failed(2), "DEPUTIZE_TOKEN");
}
