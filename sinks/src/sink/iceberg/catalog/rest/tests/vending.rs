use std::io::ErrorKind;
use std::time::{Duration, SystemTime};

use super::*;
use crate::sink::iceberg::catalog::Catalog;
use crate::{AwsAccessKey, Store};

/// An S3 server in which every object is empty, and none may be deleted. A key named `revoked` is
/// refused, and so is a listing of a table bucket.
fn s3() -> Server {
    Server::new(|request| {
        let error = |head, code| page(head, &format!("<Error><Code>{code}</Code></Error>"));
        if request.line.starts_with("DELETE") || key_of(request) == "revoked" {
            error("403 No", "AccessDenied")
        } else if request.line.contains("--table-s3?") {
            error("405 No", "MethodNotAllowed")
        } else {
            page("200 OK\r\netag: \"e\"\r\nlast-modified: Sun, 06 Nov 1994 08:49:37 GMT", "")
        }
    })
}

fn key_of(request: &Seen) -> &str {
    request.header("authorization").split(['=', '/']).nth(1).unwrap_or_default()
}

fn keys(id: &str) -> Value {
    json!({ "s3.access-key-id": id, "s3.secret-access-key": "hush" })
}

fn vending(config: Value) -> Answer {
    let mut reply = table_at("s3://lake/web");
    reply["config"] = config;
    ok(reply)
}

/// The sink's own key is named `own`.
fn open(server: &Server, s3: &Server) -> (Arc<RestCatalog>, Arc<dyn Store>) {
    let mut stores = StoreOptions::default();
    stores.s3.endpoint = Some(s3.url.clone());
    stores.s3.aws.access_key = Some(AwsAccessKey { id: "own".into(), secret: "hush".into() });
    let catalog = RestCatalog::new(&server.url, &RestOptions::default(), &stores).unwrap();
    (catalog.clone(), catalog.vended_store().unwrap())
}

fn key_for(store: &dyn Store, s3: &Server, path: &str) -> String {
    assert_eq!(store.len(path).unwrap(), Some(0));
    key_of(&s3.requests().pop().unwrap()).into()
}

#[test]
fn each_path_gets_the_keys_of_its_table_and_its_longest_prefix() {
    let mut reply = table_at("s3://lake/web");
    reply["metadata"]["properties"] = json!({ "write.data.path": "s3a://other/data/" });
    reply["config"] = keys("general");
    reply["config"]["s3.session-token"] = "only for general".into();
    reply["config"]["client.region"] = "eu-west-1".into();
    reply["storage-credentials"] = json!([
        { "prefix": "s3://lake/web/metadata", "config": keys("metadata") },
        { "prefix": "s3://lake", "config": keys("bucket") },
        { "prefix": "gs://lake", "config": { "gcs.oauth2.token": "t" } },
    ]);
    let (s3, server) = (s3(), Server::scripted([ok(reply), ok(table_at("s3://lake/plain"))]));
    let (catalog, store) = open(&server, &s3);
    assert!(catalog.load("logs.web").is_ok() && catalog.load("logs.plain").is_ok());
    for (path, key) in [
        ("s3://lake/web/metadata/m.avro", "metadata"),
        ("s3a://lake/web/data/a", "bucket"),
        ("s3://other/data/a", "general"),
        ("s3://lake/website/a", "own"),
        ("s3://lake/plain/a", "own"),
    ] {
        assert_eq!(key_for(&*store, &s3, path), key, "{path}");
    }
    store.len("s3://lake/web/a").unwrap();
    let request = s3.requests().remove(0);
    assert!(request.header("authorization").contains("/eu-west-1/s3/"));
    assert_eq!(request.header("x-amz-security-token"), "");
    assert!(!format!("{store:?}").contains("hush"));
}

#[test]
fn keys_are_renewed_before_they_expire_and_after_a_refusal() {
    let expiry = SystemTime::UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(2);
    let mut first = keys("first");
    first["s3.session-token-expires-at-ms"] = expiry.as_millis().to_string().into();
    let answers = [first, keys("revoked"), keys("third")].map(vending);
    let (s3, server) = (s3(), Server::scripted(answers));
    let (catalog, store) = open(&server, &s3);
    catalog.note_location("logs.web", "s3://lake/web/data");
    assert_eq!(key_for(&*store, &s3, "s3://lake/web/data/a"), "first");
    thread::sleep(Duration::from_millis(1100));
    assert_fails(store.len("s3://lake/web/data/a"), "credentials from the catalog");
    thread::sleep(Duration::from_millis(1100));
    assert_eq!(key_for(&*store, &s3, "s3://lake/web/data/a"), "third");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn without_an_answer_of_the_catalog_no_other_keys_are_tried() {
    let (s3, server) = (s3(), Server::scripted([page("503 Down", "")]));
    let (catalog, store) = open(&server, &s3);
    catalog.note_location("logs.web", "s3://lake/web/data");
    assert_fails(store.len("s3://lake/web/data/a"), "answered 503");
    assert_fails(store.remove("s3://lake/web/data/a"), "answered 503");
    assert!(s3.requests().is_empty());
}

#[test]
fn the_files_of_a_dropped_table_are_given_up() {
    let answers = [vending(keys("first")), refusal(404, "NoSuchTableException", "dropped")];
    let (s3, server, path) = (s3(), Server::scripted(answers), "s3://lake/web/data/a");
    let (catalog, store) = open(&server, &s3);
    catalog.load("logs.web").unwrap();
    assert_eq!(key_for(&*store, &s3, path), "first");
    assert!(catalog.load("logs.web").unwrap().is_none());
    assert_eq!(store.publish("", "", path).unwrap_err().kind(), ErrorKind::NotFound);
    assert!(store.len(path).unwrap().is_none() && store.remove(path).is_ok());
    assert_fails(store.create(path), "dropped or moved");
    assert!(s3.requests().is_empty());
}

#[test]
fn a_file_stays_behind_only_where_the_user_cannot_allow_its_removal() {
    let answers = [vending(keys("vended")), ok(table_at("s3://lake/plain"))];
    let (s3, server) = (s3(), Server::scripted(answers));
    let (catalog, store) = open(&server, &s3);
    store.reach("s3://a--table-s3/data").unwrap();
    store.remove("s3://a--table-s3/data/a").unwrap();
    assert!(catalog.load("logs.web").is_ok() && catalog.load("logs.plain").is_ok());
    store.remove("s3://lake/web/a").unwrap();
    assert_fails(store.remove("s3://lake/plain/a"), "allow s3:DeleteObject");
}
