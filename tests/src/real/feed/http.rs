//! Feeds an `http` source, on a loopback address of its own.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use toml::Table;

use super::{Feed, FeedContext, Feeder, Signals};
use crate::real::sender::{SENDERS_PER_SOURCE, Sender};
use crate::real::{Agent, Client};

#[derive(Debug)]
struct Http {
    /// The agent logs addresses without names, so this tells the sources apart.
    host: Ipv4Addr,
}

pub(super) fn adopt(_: &mut Table, number: u32, _: &Path) -> Result<Arc<dyn Feed>> {
    Ok(Arc::new(Http { host: Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + number) }))
}

impl Feed for Http {
    fn start<'a>(
        &self,
        table: &mut Table,
        mut run: FeedContext<'_, 'a>,
    ) -> Result<Vec<Box<dyn Feeder + 'a>>> {
        table.insert("listen".into(), format!("{}:0", self.host).into());
        let feeder = |index: usize| {
            let sender = Sender {
                checker: run.checker,
                fields: run.fields,
                random: run.random.fork(),
                has_keys: run.idempotency_keys && index.is_multiple_of(2),
                unanswered: None,
            };
            Box::new(Poster { host: self.host, sender, client: None }) as Box<dyn Feeder>
        };
        Ok((0..SENDERS_PER_SOURCE).map(feeder).collect())
    }

    fn is_pulled(&self) -> bool {
        false
    }
}

struct Poster<'a> {
    host: Ipv4Addr,
    sender: Sender<'a>,
    client: Option<Client>,
}

impl Feeder for Poster<'_> {
    fn connect(&mut self, agent: &mut Agent) -> Result<()> {
        let address = agent.address_on(self.host)?;
        let client = Client::connect(address)
            .with_context(|| format!("cannot connect to {address}{}", agent.stderr_tail()))?;
        self.client = Some(client);
        Ok(())
    }

    fn keep_sending(&mut self, signals: &Signals) -> Result<()> {
        let client = self.client.take().context("the sender is not connected")?;
        self.sender.keep_sending(client, &signals.is_power_cut, &signals.was_acknowledged);
        Ok(())
    }

    fn finish(&mut self, patience: Duration) -> Result<Range<u64>> {
        self.sender.finish(self.client.as_mut().context("the sender is not connected")?, patience)
    }
}
