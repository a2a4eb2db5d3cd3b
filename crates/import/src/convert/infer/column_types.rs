//! A column's type, from what its file declares, its heading and its profile.

use vrgnn_store::limits;
use vrgnn_store::schema::{Column, Role, Type};

use super::profile::Profile;
use crate::convert::categories::MOST_COMMON;
use crate::table::{Columns, Declared, words};

pub const ID_WORDS: [&str; 3] = ["id", "key", "uuid"];

/// Such as `merchant_id`. Its numbers are names, and their order means nothing.
pub fn is_headed_as_key(columns: &Columns, column: usize) -> bool {
    let last_word = columns.name(column).and_then(|name| words(name).pop());
    last_word.is_some_and(|word| ID_WORDS.contains(&&*word))
}

/// Such as `id_customer`, `customerid` and `order_no`. Quantities have such headings too, but repeat.
fn may_be_headed_as_key(columns: &Columns, column: usize) -> bool {
    const OTHER_WORDS: [&str; 8] =
        ["bid", "mid", "valid", "acid", "aid", "liquid", "solid", "fluid"];
    let last_word = columns.name(column).and_then(|name| words(name).pop()).unwrap_or_default();
    columns.has_word(column, &ID_WORDS)
        || ["number", "no", "nr"].contains(&&*last_word)
        || (last_word.ends_with("id")
            && !last_word.ends_with("paid")
            && !OTHER_WORDS.contains(&&*last_word))
}

impl Profile {
    /// Whether a value occurs twice on average, and there are few enough to keep.
    fn repeats(&self) -> bool {
        let most = (self.filled() / 2).min(limits::CATEGORIES);
        self.distinct.is_none_or(|distinct| distinct <= most)
    }

    fn is_numeric(&self) -> bool {
        self.numbers >= self.texts
    }

    /// Whether `NA` stands among codes such as `EU`, or its file marks it as text among words.
    fn has_na_as_value(&self, marks_text: bool) -> bool {
        let is_among_codes = self.codes > 0 && 2 * self.codes >= self.texts;
        self.texts > self.numbers
            && (self.quoted_nas > 0 || (is_among_codes && !(marks_text && self.nas > 0)))
    }
}

pub fn type_of(columns: &Columns, column: usize, profile: &Profile) -> Type {
    let name_or_key = if profile.repeats() { Type::Category } else { Type::Key };
    match columns.declared(column) {
        Some(Declared::Nested) => return Type::Other,
        Some(Declared::Category) if profile.filled() > 0 => return Type::Category,
        _ if profile.filled() == 0 => return Type::Other,
        _ => {}
    }
    if profile.is_numeric() {
        let are_whole = profile.fractions == 0 && profile.truths == 0;
        return match profile.length {
            Some(2..) => Type::List,
            _ if are_whole && (profile.zero_led > 0 || is_headed_as_key(columns, column)) => {
                name_or_key
            }
            _ if profile.numbering.is_counter => Type::Counter,
            _ if profile.numbering.are_distinct && may_be_headed_as_key(columns, column) => {
                Type::Key
            }
            _ if profile.truths == profile.numbers
                || columns.declared(column) == Some(Declared::Boolean) =>
            {
                Type::Boolean
            }
            _ => Type::Number,
        };
    }
    // A few phrases that repeat, such as `New York`, are categories. Many are text with copies.
    let are_few =
        profile.repeats() && profile.distinct.is_none_or(|distinct| distinct <= MOST_COMMON);
    match () {
        _ if 2 * profile.dates >= profile.texts => Type::Date,
        _ if 2 * profile.phrases >= profile.texts && !are_few => Type::Text,
        _ => name_or_key,
    }
}

/// Why a column of this type is no feature by default, if it is none.
pub fn objection(value_type: Type, profile: &Profile) -> Option<&'static str> {
    Some(match value_type {
        Type::Other => "it is empty, or holds maps or records",
        Type::Date => "a date is a feature only under --numeric",
        Type::Counter => "it only numbers the rows; --numeric takes it",
        Type::Key => "nearly every row has a value of its own; --categorical or --text takes it",
        Type::Category if profile.distinct == Some(1) && profile.gaps == 0 => {
            "it has only one value"
        }
        Type::Number | Type::Boolean | Type::List | Type::Category | Type::Text => return None,
    })
}

/// `named` is the type that the user or an earlier schema gives it.
pub fn describe(
    columns: &Columns,
    column: usize,
    profile: &Profile,
    roles: &[Role],
    named: Option<Type>,
    known: Option<&Column>,
) -> Column {
    let found = type_of(columns, column, profile);
    // As a number, a date is its seconds.
    let named = named.filter(|&named| !(named == Type::Number && found == Type::Date));
    let value_type = named.unwrap_or(match (found, roles) {
        (_, [Role::Id]) => Type::Key,
        (Type::Key | Type::Text | Type::Other | Type::Counter, [Role::Label | Role::Split]) => {
            Type::Category
        }
        // The user has chosen it, and hears of any cell that is no number.
        (Type::Key | Type::Other | Type::Counter, _) if roles.contains(&Role::Feature) => {
            Type::Number
        }
        (found, _) => found,
    });
    let is_feature = roles.contains(&Role::Feature);
    let length = profile.length.or(known.and_then(|known| known.length));
    let length =
        length.filter(|&length| length > 1 && matches!(value_type, Type::Number | Type::List));
    let na_is_value = match known.filter(|known| known.value_type == value_type) {
        Some(known) => known.na_is_value,
        None => profile.has_na_as_value(columns.marks_text),
    };
    Column {
        length: length.filter(|_| is_feature),
        na_is_value: na_is_value && is_feature && value_type == Type::Category,
        ..Column::new(if length.is_some() { Type::List } else { value_type }, Vec::new())
    }
}
