use std::time::Duration;

use super::super::client::aws_service_of;
use super::super::{OAuth2Options, RestCredentials};
use super::*;
use crate::sink::iceberg::catalog::Catalog;
use crate::{AwsAccessKey, AwsOptions};

/// Gives `token-1`, `token-2` and so on.
fn token_server(expires_in: Value) -> Server {
    let mut count = 0;
    Server::new(move |_| {
        count += 1;
        ok(json!({ "access_token": format!("token-{count}"), "expires_in": expires_in }))
    })
}

fn oauth2(tokens: &Server) -> impl FnOnce(&mut RestOptions) {
    let mut client = OAuth2Options::new("id", "a secret&");
    client.url = Some(format!("{}/token", tokens.url));
    client.audience = Some("lake".into());
    move |options| {
        options.credentials = Some(RestCredentials::OAuth2(client));
        options.headers.insert("X-Key".into(), "for the catalog".into());
    }
}

fn tokens_seen(server: &Server) -> Vec<String> {
    server.requests().iter().map(|request| request.header("authorization").into()).collect()
}

#[test]
fn fixed_credentials_and_headers_are_sent_and_never_shown() {
    let server = Server::new(|request| {
        let echo = format!("bad {} {}", request.header("authorization"), request.header("x-key"));
        refusal(401, "NotAuthorizedException", &echo)
    });
    let catalog = server.catalog(|options| {
        options.credentials = Some(RestCredentials::Token("hush-token\n".into()));
        options.headers.insert("X-Key".into(), "hush-header".into());
    });
    let message =
        assert_fails(catalog.probe(), "bad Bearer <secret> <secret>; check the credentials");
    assert!(!format!("{message} {catalog:?} {:?}", catalog.vended_store()).contains("hush"));
    let request = server.seen.lock().pop().unwrap();
    let sent =
        ["authorization", "x-key", "x-iceberg-access-delegation"].map(|it| request.header(it));
    assert_eq!(sent, ["Bearer hush-token", "hush-header", "vended-credentials"]);

    let url = server.url.replace("//", "//me:p%40ss@");
    let catalog = catalog_at(&url, |options| options.uses_vended_credentials = false);
    assert_fails(catalog.probe(), "bad Basic <secret>");
    let request = server.seen.lock().pop().unwrap();
    assert_eq!(
        (catalog.url(), request.header("authorization")),
        (server.url.clone(), "Basic bWU6cEBzcw==")
    );
    assert_eq!(request.header("x-iceberg-access-delegation"), "");

    assert_fails(server.catalog(|_| ()).probe(), "give `token`, `oauth2` or `aws`");
}

#[test]
fn a_token_is_kept_until_it_is_refused_and_then_replaced_once() {
    let refused = |status| refusal(status, "NotAuthorizedException", "expired");
    let answers = [table(), refused(401), table(), refused(419), refused(401), table()];
    let (tokens, server) = (token_server(json!(u64::MAX)), Server::scripted(answers));
    let catalog = server.catalog(oauth2(&tokens));
    assert!(catalog.load("logs.web").is_ok() && catalog.load("logs.web").is_ok());
    assert_fails(catalog.load("logs.web"), "expired; check `oauth2.scope`");
    catalog.load("logs.web").unwrap();
    assert_eq!(tokens_seen(&server), [1, 1, 2, 2, 3, 4].map(|n| format!("Bearer token-{n}")));

    let request = tokens.requests().remove(0);
    let form = "grant_type=client_credentials&client_id=id&client_secret=a%20secret%26&scope=catalog&audience=lake";
    assert_eq!((&*request.line, &*request.body), ("POST /token", form));
    assert_eq!(request.header("x-key"), "");
}

#[test]
fn a_token_is_renewed_before_it_expires() {
    let (tokens, server) = (token_server(json!("2")), Server::scripted([table(), table()]));
    let catalog = server.catalog(oauth2(&tokens));
    catalog.load("logs.web").unwrap();
    thread::sleep(Duration::from_millis(1100));
    catalog.load("logs.web").unwrap();
    let seen = tokens_seen(&server);
    assert_ne!(seen[0], seen[1]);
}

#[test]
fn a_refusal_of_the_client_names_the_server_and_not_the_secret() {
    let tokens = Server::new(|request| {
        let error = json!({ "error": "invalid_client", "error_description": request.body });
        page("401 No", &error.to_string())
    });
    let message = assert_fails(
        Server::scripted([]).catalog(oauth2(&tokens)).probe(),
        "client_secret=<secret>&",
    );
    assert!(message.contains("/token, which answered 401 invalid_client"), "{message}");

    let server = Server::new(|_| refusal(404, "NoSuchTableException", "no"));
    let client = RestCredentials::OAuth2(OAuth2Options::new("id", "secret"));
    let catalog = server.catalog(|options| options.credentials = Some(client));
    assert_fails(catalog.load("logs.web"), "set `oauth2.url`");
    assert_eq!(server.lines(), ["POST /v1/oauth/tokens"]);
}

#[test]
fn a_request_is_signed_and_a_refusal_does_not_quote_the_session_token() {
    let server = Server::new(|request| {
        let token = request.header("x-amz-security-token");
        let message = format!("The signature is wrong.\nx-amz-security-token:{token}");
        page("403 No", &json!({ "message": message }).to_string())
    });
    let aws = AwsOptions {
        region: Some("eu-west-1".into()),
        access_key: Some(AwsAccessKey { id: "id".into(), secret: "hush".into() }),
        session_token: Some("hush-token".into()),
        ..AwsOptions::default()
    };
    let catalog =
        server.catalog(|it| it.credentials = Some(RestCredentials::Aws(aws, Some("glue".into()))));
    let message = assert_fails(catalog.probe(), "requests are signed for `glue` in eu-west-1");
    assert!(!message.contains("hush"), "{message}");
    assert!(server.seen.lock()[0].header("authorization").contains("/eu-west-1/glue/aws4_request"));
}

/// Nothing is sent.
#[test]
fn the_host_name_gives_the_service_and_the_region() {
    for (host, named, is_signed, does_upkeep) in [
        ("glue.eu-west-1.amazonaws.com", Some(("glue", "eu-west-1")), true, false),
        ("glue-fips.us-east-1.amazonaws.com", Some(("glue", "us-east-1")), true, false),
        ("vpce-1.glue.us-east-1.vpce.amazonaws.com", Some(("glue", "us-east-1")), true, false),
        ("s3tables.cn-north-1.amazonaws.com.cn", Some(("s3tables", "cn-north-1")), true, true),
        (
            "a1.execute-api.us-west-2.amazonaws.com",
            Some(("execute-api", "us-west-2")),
            false,
            false,
        ),
        ("glue.eu-west-1.amazonaws.com.example.com", None, false, false),
        ("front.eu-west-1.elb.amazonaws.com", None, false, false),
    ] {
        let catalog = catalog_at(&format!("https://{host}/iceberg"), |_| ());
        assert_eq!(aws_service_of(&catalog.url), named);
        assert_eq!(
            (catalog.client.signer.is_some(), catalog.does_upkeep()),
            (is_signed, does_upkeep)
        );
    }
    let bucket = |options: &mut RestOptions| options.warehouse = Some("1:s3tablescatalog/b".into());
    assert!(catalog_at("https://glue.eu-west-1.amazonaws.com/iceberg", bucket).does_upkeep());
}
