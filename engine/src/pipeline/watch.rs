//! Notices when a log's files are removed, even while no event comes.

use std::time::Duration;

use logweir_sinks::BoxError;

use crate::{Source, SourceContext};

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct LogWatch;

impl Source for LogWatch {
    async fn run(self, context: SourceContext) -> Result<(), BoxError> {
        while context.stop.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
            let channel = context.channel.clone();
            // The log then stops its sinks, whose error ends the pipeline.
            let _ = tokio::task::spawn_blocking(move || channel.check_files()).await;
        }
        Ok(())
    }
}
