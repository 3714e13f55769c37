//! Turns events into actions, by the templates or by the user's function.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use logweir_wal::{Event, Position};

use super::action::check_index;
use super::bulk::Bulk;
use super::flume::FlumeDocument;
use super::{Action, Actions, DocumentShape, ElasticsearchOptions, Mapper, Operation, document};
use crate::common::error::{contain, excerpt};
use crate::common::time::to_unix_nanos;
use crate::event::event_time::EventTime;
use crate::event::json::Parser;
use crate::event::template::{Rendering, TextTemplate};
use crate::sink::shared::require;
use crate::{Error, Result};

pub(super) struct ActionMapping {
    maker: ActionMaker,
    sends_ids: bool,
}

enum ActionMaker {
    Templates(Box<Templates>),
    Function(Mapper),
}

struct Templates {
    index: TextTemplate,
    /// Whether the template itself starts with a dot. Otherwise no event's value may put one there,
    /// which could name a system index.
    is_hidden_index: bool,
    action: TextTemplate,
    operations: Vec<(String, Operation)>,
    /// The id, the routing, the pipeline, the version and the type.
    optional: [Option<TextTemplate>; 5],
    time: EventTime,
    needs_time: bool,
    shape: DocumentShape,
}

/// The action for an event of this moment, as far as the options alone determine it.
pub(super) struct SampleAction {
    pub operation: Operation,
    pub index: String,
    /// False if events' values are part of the index's name, so that `index` is made up.
    pub is_index_real: bool,
    pub has_id: bool,
    pub routing: Option<String>,
    pub pipeline: Option<String>,
    pub document_type: Option<String>,
}

/// The actions of some events.
#[derive(Default)]
pub(super) struct MappedEvents<'a> {
    pub bulk: Bulk,
    /// The number of actions of each event that has none, or more than one.
    pub action_counts: Vec<(Position, u32)>,
    pub rejected: Vec<(Event<'a>, String)>,
}

#[derive(Default)]
pub(super) struct ActionBuffers {
    parser: Parser,
    index: Rendering,
    action: Rendering,
    optional: [Rendering; 5],
    wrapped: Vec<u8>,
    /// For the values inside a wrapped document.
    value_parser: Parser,
}

impl ActionMapping {
    pub(super) fn new(options: &ElasticsearchOptions) -> Result<Self> {
        let maker = match &options.mapper {
            Some(mapper) => ActionMaker::Function(mapper.clone()),
            None => ActionMaker::Templates(Templates::new(options)?.into()),
        };
        Ok(Self { maker, sends_ids: options.send_ids })
    }

    /// The first time after `unix_nanos` that gives another index name.
    pub(super) fn period_end(&self, unix_nanos: i64) -> i64 {
        match &self.maker {
            ActionMaker::Templates(templates) => templates.index.next_change(unix_nanos),
            ActionMaker::Function(_) => i64::MAX,
        }
    }

    /// A pattern that matches every index that the options can name.
    pub(super) fn index_wildcard(&self) -> Option<String> {
        let ActionMaker::Templates(templates) = &self.maker else { return None };
        Some(templates.index.wildcard().to_lowercase())
    }

    pub(super) fn sample(&self, unix_nanos: i64) -> Option<SampleAction> {
        let ActionMaker::Templates(templates) = &self.maker else { return None };
        let [_, routing, pipeline, _, document_type] = &templates.optional;
        let operation = templates.action.literal().and_then(|word| templates.operation(word).ok());
        let text = |template: &TextTemplate| template.sample_at(unix_nanos);
        Some(SampleAction {
            operation: operation.unwrap_or(Operation::Index),
            index: text(&templates.index).to_lowercase(),
            is_index_real: !templates.index.uses_values(),
            has_id: self.sends_ids,
            routing: routing.as_ref().map(text),
            pipeline: pipeline.as_ref().filter(|name| !name.uses_values()).map(text),
            document_type: document_type.as_ref().map(text),
        })
    }

    pub(super) fn map<'a>(
        &self,
        events: &[Event<'a>],
        buffers: &mut ActionBuffers,
    ) -> MappedEvents<'a> {
        let (mut mapped, parser) = (MappedEvents::default(), &mut Parser::default());
        mapped.bulk.lines.reserve(events.iter().map(|event| event.len_bytes() + 128).sum());
        let (mut commit_id, mut id_prefix) = (None, String::new());
        for event in events {
            if commit_id.replace(event.commit_id()) != Some(event.commit_id()) {
                id_prefix = BASE64_URL_SAFE_NO_PAD.encode(event.commit_id().to_le_bytes());
            }
            let (bulk, position) = (&mut mapped.bulk, event.position());
            let (lines_len, actions_len) = (bulk.lines.len(), bulk.actions.len());
            let id_prefix = self.sends_ids.then_some(&*id_prefix);
            let mut actions = Actions { bulk, parser, id_prefix, position, count: 0 };
            let outcome = match &self.maker {
                ActionMaker::Templates(templates) => templates.map(event, buffers, &mut actions),
                ActionMaker::Function(Mapper(map)) => {
                    contain(|| map(event, &mut actions)).map_err(|error| error.to_string())
                }
            };
            match (outcome, actions.count) {
                (Ok(()), 1) => {}
                (Ok(()), count) => mapped.action_counts.push((position, count)),
                (Err(reason), _) => {
                    bulk.lines.truncate(lines_len);
                    bulk.actions.truncate(actions_len);
                    mapped.rejected.push((*event, reason));
                }
            }
        }
        mapped
    }
}

impl Templates {
    fn new(options: &ElasticsearchOptions) -> Result<Self> {
        options.time.check_one_origin()?;
        let time = EventTime::new(&options.time)?;
        let template = |key, text: &str| TextTemplate::new(key, text, &time.reader.zone);
        let optional =
            |key, text: &Option<String>| text.as_ref().map(|text| template(key, text)).transpose();
        let (index, action) =
            (template("index", &options.index)?, template("action", &options.action)?);
        let optional = [
            optional("id", &options.id)?,
            optional("routing", &options.routing)?,
            optional("pipeline", &options.pipeline)?,
            optional("version", &options.version)?,
            optional("document_type", &options.document_type)?,
        ];
        check_index(&index.sample()).map_err(|problem| Error::setting("index", problem))?;
        if optional[0].as_ref().is_some_and(|id| id.literal().is_some()) {
            let problem = "every event would replace the last; name a field, as in \"%{order_id}\"";
            return Err(Error::setting("id", problem));
        }
        if let Some(version) = optional[3].as_ref().and_then(TextTemplate::literal) {
            let problem =
                format!("it is the same for all events; did you mean \"%{{{version}}}\"?");
            return Err(Error::setting("version", problem));
        }
        let (has_id, has_version) = (options.id.is_some(), options.version.is_some());
        let problem = "with `send_ids = false` it is not sent; remove one";
        require(!has_id || options.send_ids, "id", problem)?;
        require(has_id || !has_version, "version", "it orders the events of one id; set `id` too")?;

        let users = options.actions.iter().map(|(word, operation)| (word.clone(), *operation));
        let templates = Self {
            is_hidden_index: options.index.starts_with('.'),
            operations: users.chain(Operation::NAMED.map(|(word, op)| (word.into(), op))).collect(),
            shape: options.document,
            needs_time: time.field.is_some()
                || options.document == DocumentShape::FlumeLogstash
                || optional.iter().flatten().chain([&index]).any(TextTemplate::uses_time),
            time,
            index,
            action,
            optional,
        };
        if let Some(word) = templates.action.literal() {
            let checked =
                templates.operation(word).and_then(|op| Ok(op.check(has_id, has_version)?));
            checked.map_err(|problem| Error::setting("action", problem))?;
        }
        Ok(templates)
    }

    #[inline]
    fn operation(&self, word: &str) -> Result<Operation, String> {
        let found = self.operations.iter().find(|(known, _)| known.eq_ignore_ascii_case(word));
        found.map(|(_, operation)| *operation).ok_or_else(|| {
            format!(
                "{} is not index, create, update, upsert or delete; give it a meaning in `actions`",
                excerpt(word.as_bytes())
            )
        })
    }

    fn version(&self, text: &str, event: &Event<'_>) -> Result<u64, String> {
        let micros = || {
            // A number with a fraction is refused. It would be read as a time in microseconds, and
            // could not be compared with the whole numbers of other events.
            let time = self.time.reader.read(text.as_bytes(), event.received_unix_nanos());
            let time = time.filter(|_| text.parse::<f64>().is_err());
            u64::try_from(to_unix_nanos(time?)? / 1000).ok()
        };
        text.parse().ok().or_else(micros).ok_or_else(|| {
            let shown = excerpt(text.as_bytes());
            format!("the version {shown} is neither a whole number from 0 nor a time since 1970")
        })
    }

    #[inline]
    fn map(
        &self,
        event: &Event<'_>,
        buffers: &mut ActionBuffers,
        actions: &mut Actions<'_>,
    ) -> Result<(), String> {
        let fields = buffers.parser.parse(event.body()).ok();
        let needs_time = self.needs_time || fields.is_none();
        let time = if needs_time { self.time.of(event, fields)? } else { 0 };

        let index = self.index.render(event, fields, time, &mut buffers.index)?;
        if index.is_ascii() {
            index.make_ascii_lowercase();
        } else {
            *index = index.to_lowercase();
        }
        if index.starts_with('.') && !self.is_hidden_index {
            return Err(format!("the index {} would be a hidden one", excerpt(index.as_bytes())));
        }
        let operation =
            self.operation(self.action.render(event, fields, time, &mut buffers.action)?)?;
        let mut texts = [None; 5];
        for ((template, rendering), text) in
            self.optional.iter().zip(&mut buffers.optional).zip(&mut texts)
        {
            if let Some(template) = template {
                *text = Some(template.render(event, fields, time, rendering)?.as_str());
            }
        }
        let [id, routing, pipeline, version, document_type] = texts;
        let version = version.map(|text| self.version(text, event)).transpose()?;
        let object = fields.filter(|_| self.shape == DocumentShape::Body);
        let document = if let Some(object) = object {
            object.text()
        } else {
            buffers.wrapped.clear();
            let new =
                FlumeDocument { out: &mut buffers.wrapped, parser: &mut buffers.value_parser };
            match self.shape {
                DocumentShape::Body => document::write_wrapped(event, time, new.out),
                DocumentShape::FlumeLogstash => new.write_logstash(event, time),
                DocumentShape::FlumeDynamic => new.write_dynamic(event),
            }
            &buffers.wrapped
        };
        let action =
            Action { operation, index, id, routing, pipeline, version, document_type, document };
        actions.push_parsed(action, time)
    }
}
