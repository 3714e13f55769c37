//! Finishes the files that a sink has left behind, without that sink or its settings.

use logweir_wal::Consumer;

use super::{InUse, Publisher};
use crate::Result;
use crate::store::Stores;

/// Makes one attempt to remove a consumer's temporary files and to finish its open intents, and
/// returns the first failure. It works on the local disk only, and leaves the records of files in
/// any other store as they are. An intent whose file has vanished is withdrawn.
pub(crate) fn finish_leftovers(log: &mut Consumer) -> Result<()> {
    let mut publisher = Publisher::recover(&Stores::default(), 1, InUse::default(), log)?;
    let is_local = |path: &str| path.starts_with('/');
    for path in publisher.abandoned.take() {
        if is_local(&path) {
            publisher.abandoned.add(path);
        }
    }
    let mut intents = log.intents();
    intents.retain(|intent| is_local(&intent.name));
    let unresolved = publisher.resolve(intents, log)?.failure;
    // Last, since resolving can itself abandon a file.
    let unswept = publisher.sweep();
    publisher.memos.store(log)?;
    unresolved.or(unswept).map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use logweir_wal::{Channel, Intent, Options, Transaction, Update};
    use serde_json::json;

    use super::*;

    #[test]
    fn local_files_are_finished_and_remote_ones_stay_on_record() {
        let dir = tempfile::tempdir().unwrap();
        let local = |name: &str| dir.path().join(name).to_str().unwrap().to_owned();
        let channel = Channel::open(local("log"), Options::default()).unwrap();
        let mut put = Transaction::new();
        put.push(b"local");
        put.push(b"remote");
        channel.try_commit(&mut put).unwrap();
        fs::write(local(".abandoned"), "").unwrap();
        fs::write(local(".whole"), "1").unwrap();
        let intent = |name: String, temporary: String, position| {
            let place = json!({ "stem": "", "table": "", "lossy": false });
            let detail = json!({ "events": { "place": place, "layout": "" } });
            let note = json!({ "temporary": temporary, "bytes": 1, "detail": detail });
            let positions = (position..position + 1).into();
            Intent { name, positions, note: note.to_string().into() }.into()
        };
        let temporaries = [local(".abandoned"), "hdfs://remote/.abandoned".into()];
        let state = json!({ "version": 1, "temporaries": temporaries, "memos": {} }).to_string();
        let mut log = channel.consumer("lake").unwrap();
        log.record(Update {
            intend: vec![
                intent(local("whole"), local(".whole"), 0),
                intent("hdfs://remote/whole".into(), "hdfs://remote/.whole".into(), 1),
            ],
            state: Some(state.as_bytes().into()),
            ..Update::default()
        })
        .unwrap();

        finish_leftovers(&mut log).unwrap();
        let exists = [".abandoned", ".whole", "whole"].map(|name| fs::exists(local(name)).unwrap());
        assert_eq!(exists, [false, false, true]);
        assert_eq!((log.low_mark(), log.intents().len()), (1, 1));
        let [(key, _)] = &log.memos_under("publish/temporary/")[..] else { panic!("not one") };
        assert_eq!(key, "publish/temporary/hdfs://remote/.abandoned");
    }
}
