use std::time::{Duration, Instant};

use super::*;
use crate::ErrorKind;
use crate::sink::iceberg::catalog::Catalog;
use crate::sink::iceberg::spec::{Commit, NewTable, TableMetadata};

fn metadata() -> TableMetadata {
    TableMetadata::parse(table_at("/")["metadata"].to_string().as_bytes()).unwrap()
}

fn new_table() -> NewTable {
    let TableMetadata { mut schemas, mut partition_specs, properties, .. } = metadata();
    NewTable { schema: schemas.remove(0), partition_spec: partition_specs.remove(0), properties }
}

#[test]
fn the_configuration_shapes_the_paths_and_names_stay_text() {
    let cases = [
        (json!({}), None, "/v1/namespaces/a%1Fb%20%C3%A9"),
        (
            json!({ "defaults": { "prefix": "catalogs/1:x" } }),
            None,
            "/v1/catalogs/1:x/namespaces/a%1Fb%20%C3%A9",
        ),
        (
            json!({ "defaults": { "prefix": "x" } }),
            Some("main|w?"),
            "/v1/main%7Cw%3F/namespaces/a%1Fb%20%C3%A9",
        ),
        (
            json!({ "defaults": null, "overrides": { "prefix": "arn%3Ab%2Fc", "namespace-separator": "%2E" } }),
            Some("own"),
            "/v1/arn%3Ab%2Fc/namespaces/a%2Eb%20%C3%A9",
        ),
    ];
    for (config, prefix, namespace) in cases {
        let mut answers = [ok(config), table(), table()].into_iter();
        let server = Server::new(move |_| answers.next().unwrap());
        let catalog = catalog_at(&format!("{}/api/", server.url), |options| {
            options.warehouse = Some("s3://w &x".into());
            options.prefix = prefix.map(Into::into);
        });
        for _ in 0..2 {
            assert_eq!(catalog.load("a.b é.c/?#%+").unwrap().unwrap().table_uuid, "u");
        }
        let load = format!("GET /api{namespace}/tables/c%2F%3F%23%25%2B");
        assert_eq!(
            server.lines(),
            ["GET /api/v1/config?warehouse=s3%3A%2F%2Fw%20%26x", &load, &load]
        );
    }
}

#[test]
fn a_name_that_would_reach_another_table_is_refused() {
    let server = Server::scripted([]);
    for name in ["web", "logs.", ".web", "a..b", "a\u{1f}b.c"] {
        assert_fails(server.catalog(|_| ()).load(name), "namespace");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn only_the_catalog_itself_can_say_that_a_table_is_missing() {
    for kind in ["NoSuchTableException", "NoSuchNamespaceException", "no_such_table"] {
        let server = Server::scripted([refusal(404, kind, "no")]);
        assert!(server.catalog(|_| ()).load("logs.web").unwrap().is_none());
    }
    for (answer, words) in [
        (
            page("404 No", "<html><title>Not\nhere</title>"),
            "answered 404: Not here; check `warehouse`",
        ),
        (page("404 No", ""), "answered 404; check"),
        (page("404 No", r#"{"message": "NoSuchTableException"}"#), "answered 404"),
        (refusal(404, "NotFoundException", "No v3.metadata.json."), "NotFoundException: No v3"),
        (refusal(404, "NoSuchWarehouseException", "no"), "NoSuchWarehouseException"),
        (refusal(500, "NoSuchTableException", "no"), "answered 500"),
        (page("200 OK", "<html>Sign in</html>"), "does not answer as an Iceberg catalog"),
        (ok(json!({ "metadata": null })), "does not answer as an Iceberg catalog"),
    ] {
        let loaded = Server::scripted([answer]).catalog(|_| ()).load("logs.web");
        assert_eq!(loaded.as_ref().unwrap_err().kind(), ErrorKind::Unavailable);
        assert!(assert_fails(loaded, words).starts_with("cannot load the table logs.web: http://"));
    }
    let server = Server::new(|_| refusal(404, "NoSuchNamespaceException", "no such catalog"));
    assert_fails(server.catalog(|_| ()).load("logs.web"), "no such catalog");
    assert_fails(server.catalog(|_| ()).probe(), "cannot use the catalog http://");
}

#[test]
fn a_new_prefix_is_found_after_the_old_one_fails() {
    let config = |prefix| ok(json!({ "overrides": { "prefix": prefix } }));
    let gone = refusal(404, "NoSuchWarehouseException", "gone");
    let mut answers = [config("old"), gone, config("new"), table()].into_iter();
    let server = Server::new(move |_| answers.next().unwrap());
    let catalog = server.catalog(|_| ());
    assert!(catalog.load("logs.web").is_err() && catalog.load("logs.web").is_ok());
    assert_eq!(server.lines()[3], "GET /v1/new/namespaces/logs/tables/web");
}

#[test]
fn a_table_of_another_version_is_a_contradiction() {
    let server = Server::scripted([ok(json!({ "metadata": { "format-version": 1 } }))]);
    let error = server.catalog(|_| ()).load("logs.web").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
}

#[test]
fn a_commit_on_a_changed_table_is_a_conflict_and_other_refusals_are_errors() {
    let stale = "Cannot add snapshot with sequence number 3 older than last sequence number 3";
    let server = Server::scripted([
        table(),
        refusal(409, "CommitFailedException", "Requirement failed"),
        refusal(400, "ValidationException", stale),
        refusal(400, "ValidationException", "Snapshot already exists for id: 7"),
        refusal(404, "NoSuchTableException", "dropped"),
        refusal(400, "IllegalArgumentException", "Invalid update timestamp 5"),
        refusal(500, "CommitStateUnknownException", "who knows"),
    ]);
    let (catalog, commit) = (server.catalog(|_| ()), Commit::on_main_of(&metadata(), Vec::new()));
    let landed = [(); 5].map(|()| catalog.commit("a.b.web", &commit).unwrap().is_some());
    assert_eq!(landed, [true, false, false, false, false]);
    assert_fails(catalog.commit("a.b.web", &commit), "timestamp 5; check the clocks");
    assert_fails(catalog.commit("a.b.web", &commit), "500 CommitStateUnknownException: who knows");

    let requests = server.requests();
    assert_eq!((requests.len(), &*requests[0].line), (7, "POST /v1/namespaces/a%1Fb/tables/web"));
    assert_eq!(requests[0].json()["identifier"], json!({ "namespace": ["a", "b"], "name": "web" }));
    assert_eq!(requests[0].json()["requirements"][1]["ref"], "main");
}

#[test]
fn a_missing_namespace_is_created_level_by_level() {
    let server = Server::scripted([
        refusal(404, "NoSuchNamespaceException", "no"),
        refusal(403, "ForbiddenException", "not at the top"),
        refusal(409, "AlreadyExistsException", "another writer was first"),
        table(),
        refusal(409, "AlreadyExistsException", "Table already exists"),
        refusal(409, "AlreadyExistsException", "View with same name already exists"),
        refusal(404, "NoSuchNamespaceException", "no"),
        refusal(403, "ForbiddenException", "no namespaces for you"),
    ]);
    let catalog = server.catalog(|_| ());
    assert!(catalog.create("a.b.web", &new_table()).unwrap().is_some());
    let bodies = Vec::from_iter(server.requests().iter().map(Seen::json));
    assert_eq!(
        [&bodies[1]["namespace"], &bodies[2]["namespace"]],
        [&json!(["a"]), &json!(["a", "b"])]
    );
    assert_eq!((&bodies[3]["name"], bodies[3].get("location")), (&json!("web"), None));
    assert_eq!(bodies[3]["properties"]["format-version"], "2");

    assert!(catalog.create("a.web", &new_table()).unwrap().is_none());
    assert_fails(catalog.create("a.web", &new_table()), "View with same name");
    assert_fails(catalog.create("a.web", &new_table()), "no namespaces for you");
}

#[test]
fn a_new_table_gets_the_location_of_the_options_or_else_of_its_namespace() {
    let needed = || refusal(400, "InvalidInputException", "Location information cannot be null");
    let namespace = |properties| ok(json!({ "namespace": ["logs"], "properties": properties }));
    let server = Server::scripted([
        table(),
        needed(),
        namespace(json!({ "location": "s3://lake/logs.db/" })),
        table(),
        needed(),
        namespace(json!({})),
    ]);
    let catalog = server.catalog(|options| options.location = Some("s3://lake/all/".into()));
    catalog.create("a.b.c/d", &new_table()).unwrap();
    assert_eq!(server.requests()[0].json()["location"], "s3://lake/all/a/b/c%2Fd");

    let catalog = server.catalog(|_| ());
    catalog.create("logs.web", &new_table()).unwrap();
    assert_eq!(server.requests()[2].json()["location"], "s3://lake/logs.db/web");
    assert_fails(catalog.create("logs.web", &new_table()), "cannot be null; set `location`");
}

#[test]
fn a_listing_follows_its_pages_but_not_in_circles() {
    let tables = |name, next: Value| {
        ok(
            json!({ "identifiers": [{ "namespace": ["a"], "name": name }], "next-page-token": next }),
        )
    };
    let server = Server::scripted([
        tables("x", json!("1&+")),
        tables("with.dot", json!("2")),
        tables("y", Value::Null),
        refusal(404, "NoSuchNamespaceException", "no"),
        tables("x", json!("1")),
        tables("x", json!("1")),
    ]);
    let catalog = server.catalog(|_| ());
    assert_eq!(catalog.list("a").unwrap(), ["a.x", "a.y"]);
    assert_eq!(server.requests()[1].line, "GET /v1/namespaces/a/tables?pageToken=1%26%2B");
    assert!(catalog.list("a").unwrap().is_empty());
    assert_fails(catalog.list("a"), "do not end");
}

#[test]
fn neither_a_redirect_nor_an_override_leads_to_another_server() {
    let other = Server::scripted([table()]);
    let server = Server::scripted([page(&format!("307 Go\r\nlocation: {}/x", other.url), "")]);
    assert_fails(server.catalog(|_| ()).load("logs.web"), "307; redirects are not followed");

    for (is_same, path) in [(false, "/v1"), (true, "/moved/v1")] {
        let elsewhere = other.url.clone();
        let server = Server::new(move |request| {
            let url =
                if is_same { &format!("http://{}", request.header("host")) } else { &elsewhere };
            let mut reply = table_at("/");
            reply["overrides"] = json!({ "uri": format!("{url}/moved/") });
            ok(reply)
        });
        server.catalog(|_| ()).load("logs.web").unwrap();
        assert_eq!(server.lines()[1], format!("GET {path}/namespaces/logs/tables/web"));
    }
    assert!(other.lines().is_empty());
}

#[test]
fn after_a_timeout_or_a_retry_after_requests_fail_at_once() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let timeout = Duration::from_millis(300);
    let url = format!("http://{}", silent.local_addr().unwrap());
    let (catalog, started) = (catalog_at(&url, |it| it.request_timeout = timeout), Instant::now());
    for _ in 0..50 {
        assert_fails(catalog.load("logs.web"), "no answer in time");
    }
    assert!((timeout..timeout * 25).contains(&started.elapsed()));

    let server = Server::scripted([page("429 Slow\r\nretry-after: 60", "slow down"), table()]);
    let catalog = server.catalog(|_| ());
    assert_fails(catalog.load("logs.web"), "429: slow down");
    assert_fails(catalog.load("logs.web"), "waits 60s for its `Retry-After`");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_reply_is_limited_in_size_and_a_message_in_length() {
    let server = Server::scripted([
        page("200 OK", &" ".repeat(129 << 20)),
        page("502 No", &"é".repeat(9999)),
    ]);
    let catalog = server.catalog(|_| ());
    assert_fails(catalog.load("logs.web"), "more than 128 MiB");
    assert!(assert_fails(catalog.load("logs.web"), "502: é").chars().count() < 500);
}
