use super::assert_fails;
use crate::settings::Document;
use crate::sink::iceberg::keys;

/// The sink's destination, or why its keys are refused.
fn read(catalog: &str, keys: &str) -> crate::Result<String> {
    let text = format!("catalog = \"{catalog}\"\ntable = \"logs.web\"\n{keys}");
    let document = Document::parse(&text, "/etc/agent.toml".as_ref())?;
    Ok(keys::read(&mut document.top())?.destination())
}

#[test]
fn each_key_is_taken_for_a_server_and_refused_for_a_folder() {
    for key in [
        "warehouse = \"w\"",
        "prefix = \"p\"",
        "location = \"s3://lake\"",
        "token = \"t\"",
        "oauth2 = { client_id = \"a\", client_secret = \"b\", url = \"https://c\", scope = \"\" }",
        "aws = { service = \"glue\", region = \"eu-west-1\" }",
        "vended_credentials = false",
        "headers = { X-Realm = \"r\" }",
        "ca_file = \"ca.pem\"",
        "cert_file = \"a.pem\"\nkey_file = \"a.key\"",
        "connect_timeout = \"1s\"",
        "request_timeout = \"1s\"",
    ] {
        read("https://catalog.invalid", key).unwrap();
        let name = key.split(' ').next().unwrap();
        assert_fails(read("lake", key), &format!("{name}: it is for a REST catalog"));
    }
}

#[test]
fn contradictory_or_incomplete_keys_are_refused() {
    for (catalog, keys, words) in [
        ("https://c", "token = \"t\"\naws = {}", "aws: give only one of"),
        ("https://c", "oauth2 = { client_id = \"a\" }", "oauth2.client_secret: it is missing"),
        ("https://c", "oauth2 = { clientid = \"a\" }", "did you mean `client_id`"),
        ("https://c", "token = \"hush\\nhush\"", "token: give one line"),
        (
            "https://c",
            "token = \"t\"\nheaders = { Authorization = \"hush\" }",
            "token: give either",
        ),
        ("https://me:hush@c", "token = \"t\"", "token: give either"),
        ("https://c", "location = \"tables\"", "location: give a URL"),
        ("https://c?token=hush", "", "catalog: give it without `?`"),
    ] {
        assert!(!assert_fails(read(catalog, keys), words).contains("hush"));
    }
}

#[test]
fn two_warehouses_of_one_server_are_two_destinations() {
    let destination = read("https://me:hush@c/api/", "warehouse = \"w\"").unwrap();
    assert_eq!(destination, "table logs.web in https://c/api?warehouse=w");
}
