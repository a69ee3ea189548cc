//! Draws a random message from its schema, as the JSON that Kafka's converters take.

use serde_json::{Map, Value, json};
use testbed::{Dice, Direction, Schema};

use crate::values::{self, Room};

const API_VERSIONS_KEY: i16 = 18;

pub struct Draw<'a> {
    schema: &'a Schema,
    dice: &'a mut Dice,
    room: Room,
}

impl<'a> Draw<'a> {
    /// A header and a body.
    pub fn message(schema: &'a Schema, dice: &'a mut Dice) -> (Value, Value) {
        let room = Room::new(dice);
        let mut draw = Self { schema, dice, room };
        (draw.header(), draw.structure(&schema.definition["fields"]))
    }

    fn header(&mut self) -> Value {
        let Schema { key, version, .. } = *self.schema;
        let mut header = json!({"correlationId": self.dice.bits() as i32});
        if self.schema.direction == Direction::Request {
            let client_id =
                (self.dice.percent(85)).then(|| values::text(self.dice, &mut self.room));
            header["requestApiKey"] = key.into();
            header["requestApiVersion"] = version.into();
            header["clientId"] = client_id.into();
        } else if key == API_VERSIONS_KEY {
            return header;
        }
        self.add_unknown_tags(&mut header, 0);
        header
    }

    fn structure(&mut self, fields: &Value) -> Value {
        let (mut object, mut first_unknown) = (Map::new(), 0);
        for field in fields.as_array().unwrap() {
            let tag = field["tag"].as_u64();
            first_unknown = first_unknown.max(tag.map_or(0, |tag| tag + 1));
            if !self.schema.is_among(&field["versions"]) || tag.is_some() && self.dice.percent(25) {
                continue;
            }
            let name = field["name"].as_str().unwrap();
            let name = name[..1].to_lowercase() + &name[1..];
            object.insert(name, self.field(field));
        }
        let mut object = object.into();
        self.add_unknown_tags(&mut object, first_unknown);
        object
    }

    fn field(&mut self, field: &Value) -> Value {
        if self.schema.is_among(&field["nullableVersions"]) && self.dice.percent(20) {
            return Value::Null;
        }
        let kind = field["type"].as_str().unwrap();
        let Some(kind) = kind.strip_prefix("[]") else {
            return self.single(field, kind);
        };
        let len = self.room.entries(self.dice);
        (0..len).map(|_| self.single(field, kind)).collect()
    }

    fn single(&mut self, field: &Value, kind: &str) -> Value {
        if kind.starts_with(char::is_lowercase) {
            let name = field["name"].as_str().unwrap();
            return values::primitive(name, kind, self.dice, &mut self.room);
        }
        let common = self.schema.definition["commonStructs"].as_array();
        let mut common = common.into_iter().flatten();
        let definition = common.find(|it| it["name"] == kind).unwrap_or(field);
        self.structure(&definition["fields"])
    }

    fn add_unknown_tags(&mut self, object: &mut Value, mut tag: u64) {
        let is_flexible = (self.schema).is_among(&self.schema.definition["flexibleVersions"]);
        let mut tags = Vec::new();
        while is_flexible && self.dice.percent(30) {
            tag += self.dice.pick(&[0, 0, 3, 127, 10_000, 1 << 22]);
            tags.push(json!([tag, values::bytes(self.dice, &mut self.room)]));
            tag += 1;
        }
        if !tags.is_empty() {
            object["_tags"] = tags.into();
        }
    }
}
