//! Turns events into actions, by the templates or by the user's function.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use logweir_wal::{Event, Position};

use super::action::check_index;
use super::bulk::Bulk;
use super::flume::Document;
use super::{Action, Actions, DocumentShape, ElasticsearchOptions, Mapper, Operation, document};
use crate::error::contain;
use crate::event_time::{EventTime, excerpt};
use crate::json::Parser;
use crate::template::{Reference, Rendering, TextTemplate};
use crate::time::{TimeReader, to_unix_nanos};
use crate::{Error, Result};

pub(super) enum Mapping {
    Templates(Box<Templates>),
    Function(Mapper),
}

pub(super) struct Templates {
    index: TextTemplate,
    /// Whether the template itself starts with a dot. No value may lead into a system index.
    is_hidden_index: bool,
    action: TextTemplate,
    operations: Vec<(String, Operation)>,
    /// The id, the routing, the pipeline, the version and the type.
    optional: [Option<TextTemplate>; 5],
    time: EventTime,
    needs_time: bool,
    shape: DocumentShape,
}

/// The actions of some events.
#[derive(Default)]
pub(super) struct Mapped<'a> {
    pub bulk: Bulk,
    /// The events that have no action, or more than one.
    pub uneven: Vec<(Position, u32)>,
    pub rejected: Vec<(Event<'a>, String)>,
}

#[derive(Default)]
pub(super) struct Buffers {
    parser: Parser,
    index: Rendering,
    action: Rendering,
    optional: [Rendering; 5],
    wrapped: Vec<u8>,
    /// For the values inside a wrapped document.
    value_parser: Parser,
}

impl Mapping {
    pub(super) fn new(options: &ElasticsearchOptions) -> Result<Self> {
        Ok(match &options.mapper {
            Some(mapper) => Self::Function(mapper.clone()),
            None => Self::Templates(Templates::new(options)?.into()),
        })
    }

    pub(super) fn map<'a>(&self, events: &[Event<'a>], buffers: &mut Buffers) -> Mapped<'a> {
        let (mut mapped, parser) = (Mapped::default(), &mut Parser::default());
        mapped.bulk.lines.reserve(events.iter().map(|event| event.len_bytes() + 128).sum());
        let (mut commit_id, mut id_prefix) = (None, String::new());
        for event in events {
            if commit_id.replace(event.commit_id()) != Some(event.commit_id()) {
                id_prefix = BASE64_URL_SAFE_NO_PAD.encode(event.commit_id().to_le_bytes());
            }
            let (bulk, position) = (&mut mapped.bulk, event.position());
            let (lines_len, items_len) = (bulk.lines.len(), bulk.items.len());
            let mut actions = Actions { bulk, parser, id_prefix: &id_prefix, position, count: 0 };
            let outcome = match self {
                Self::Templates(templates) => templates.map(event, buffers, &mut actions),
                Self::Function(Mapper(map)) => {
                    contain(|| map(event, &mut actions)).map_err(|error| error.to_string())
                }
            };
            match (outcome, actions.count) {
                (Ok(()), 1) => {}
                (Ok(()), count) => mapped.uneven.push((position, count)),
                (Err(reason), _) => {
                    bulk.lines.truncate(lines_len);
                    bulk.items.truncate(items_len);
                    mapped.rejected.push((*event, reason));
                }
            }
        }
        mapped
    }
}

impl Templates {
    fn new(options: &ElasticsearchOptions) -> Result<Self> {
        let reader = TimeReader::new(&options.time_zone, options.time_format.clone())?;
        let template = |key, text: &str| TextTemplate::new(key, text, &reader.zone);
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
        if options.version.is_some() && options.id.is_none() {
            return Err(Error::setting("version", "it orders the events of one id; set `id` too"));
        }

        let users = options.actions.iter().map(|(word, operation)| (word.clone(), *operation));
        let field = options.time_field.as_deref().map(Reference::new);
        let templates = Self {
            is_hidden_index: options.index.starts_with('.'),
            operations: users.chain(Operation::NAMED.map(|(word, op)| (word.into(), op))).collect(),
            shape: options.document,
            needs_time: field.is_some()
                || options.document == DocumentShape::FlumeLogstash
                || optional.iter().flatten().chain([&index]).any(TextTemplate::uses_time),
            time: EventTime { reader, field, reads_header: true },
            index,
            action,
            optional,
        };
        if let Some(word) = templates.action.literal() {
            let (has_id, has_version) = (options.id.is_some(), options.version.is_some());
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

    fn version(&self, text: &str) -> Result<u64, String> {
        let micros = || {
            // A fraction would count in another unit than the whole numbers beside it.
            let time =
                self.time.reader.read(text.as_bytes()).filter(|_| text.parse::<f64>().is_err());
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
        buffers: &mut Buffers,
        actions: &mut Actions<'_>,
    ) -> Result<(), String> {
        let fields = buffers.parser.parse(event.body()).ok();
        let needs_time = self.needs_time || fields.is_none();
        let time = if needs_time { self.time.of(event, fields)? } else { 0 };

        let index = self.index.render(event, fields, time, &mut buffers.index)?;
        match index.is_ascii() {
            true => index.make_ascii_lowercase(),
            false => *index = index.to_lowercase(),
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
        let version = version.map(|text| self.version(text)).transpose()?;
        let object = fields.filter(|_| self.shape == DocumentShape::Body);
        let document = object.map(|object| object.text()).unwrap_or_else(|| {
            buffers.wrapped.clear();
            let new = Document { out: &mut buffers.wrapped, parser: &mut buffers.value_parser };
            match self.shape {
                DocumentShape::Body => document::write_wrapped(event, time, new.out),
                DocumentShape::FlumeLogstash => new.write_logstash(event, time),
                DocumentShape::FlumeDynamic => new.write_dynamic(event),
            }
            &buffers.wrapped
        });
        actions.push_parsed(Action {
            operation,
            index,
            id,
            routing,
            pipeline,
            version,
            document_type,
            document,
        })
    }
}
