//! Numbered events. Each is a function of its id alone, so any copy can be checked by itself.

/// Every event has this field, which holds its id.
pub const ID_FIELD: &str = "id";

const START_MILLIS: i64 = 1_798_848_000_000;
pub(crate) const SERVICES: [&str; 3] = ["api", "auth", "cart"];

/// One line of JSON, without its line feed, with the fields `id`, `ts`, `service` and `token`.
///
/// `ts` advances an hour every 4,096 ids, and is up to ten minutes late. Now and then an event has
/// a field that is new or of the wrong type, and one in 251 is [broken](is_broken).
pub fn event(id: u64) -> String {
    let mut random = fastrand::Rng::with_seed(id);
    let (time, service) = time_and_service(id, &mut random);
    let extra = match random.u8(..64) {
        0 => format!(r#","extra_{}":[1,2.5]"#, id.max(1).ilog2()),
        1 => r#","size":"large""#.into(),
        _ => format!(r#","size":{}"#, random.u16(..)),
    };
    let end = if is_broken(id) { "," } else { "" };
    format!(
        r#"{{"id":{id},"ts":"{time}","service":"{service}","token":"{}"{extra}{end}}}"#,
        token(id)
    )
}

/// What the event's `ts` field holds.
pub fn time(id: u64) -> jiff::Timestamp {
    time_and_service(id, &mut fastrand::Rng::with_seed(id)).0
}

/// What the event's `service` field holds.
pub fn service(id: u64) -> &'static str {
    time_and_service(id, &mut fastrand::Rng::with_seed(id)).1
}

fn time_and_service(id: u64, random: &mut fastrand::Rng) -> (jiff::Timestamp, &'static str) {
    let millis = START_MILLIS + (id % (24 * 4096)) as i64 * 879 - random.i64(0..600_000);
    let time = jiff::Timestamp::from_millisecond(millis).unwrap_or_default();
    (time, SERVICES[random.usize(..SERVICES.len())])
}

/// The events with these ids, each on its line.
pub fn lines(ids: std::ops::Range<u64>) -> String {
    ids.map(|id| event(id) + "\n").collect()
}

/// Whether the event is invalid JSON, and so a dead letter for any sink that decodes it.
pub fn is_broken(id: u64) -> bool {
    id % 251 == 250
}

/// What the event's `token` field holds.
pub fn token(id: u64) -> String {
    format!("t{:016x}", fastrand::Rng::with_seed(!id).u64(..))
}

/// The event with more fields after its id. `members` is empty, or JSON such as `"a":1,"b":2,`.
pub fn event_with(id: u64, members: &str) -> String {
    event(id).replacen(',', &format!(",{members}"), 1)
}

/// The id of the event that has exactly these bytes, apart from [added](event_with) fields.
pub fn id_of(body: &str) -> Option<u64> {
    let (id, rest) = body.strip_prefix(r#"{"id":"#)?.split_once(',')?;
    let id = id.parse().ok()?;
    let added = rest.strip_suffix(event(id).split_once(',')?.1)?;
    let is_json = || serde_json::from_str::<serde_json::Value>(&format!(r#"{{{added}"":0}}"#));
    (added.is_empty() || is_json().is_ok()).then_some(id)
}
