//! What the headings of an edge's two ends say of whether they are one kind of node.

use super::kinds::noun_words;

/// Each group names the two sides of one relation between nodes of a kind.
const SIDES: [&[&str]; 10] = [
    &["follower", "followee", "followed", "following", "follows"],
    &["citing", "cited", "cites"],
    &["parent", "child"],
    &["ancestor", "descendant"],
    &["head", "tail"],
    &["subject", "object"],
    &["caller", "callee"],
    &["employee", "manager", "boss", "supervisor"],
    &["winner", "loser"],
    &["home", "away"],
];
/// These name a node only by how it stands to another like it.
const RELATIVES: [&str; 16] = [
    "friend",
    "neighbor",
    "neighbour",
    "parent",
    "next",
    "prev",
    "previous",
    "related",
    "similar",
    "cited",
    "reference",
    "followee",
    "followed",
    "reports",
    "dependency",
    "link",
];

/// Such as `from_user,to_user`, `paper_id,cited_paper_id` and `child,parent`.
pub fn name_one_kind(headings: [&str; 2]) -> bool {
    let [mut one, mut other] = headings.map(noun_words);
    let qualifies = |long: &[String], short: &[String]| !short.is_empty() && long.ends_with(short);
    if one == other || qualifies(&one, &other) || qualifies(&other, &one) {
        return true;
    }
    SIDES.iter().any(|sides| {
        let names_side = |word: &String| sides.contains(&&**word);
        if !(one.iter().any(names_side) && other.iter().any(names_side)) {
            return false;
        }
        one.retain(|word| !names_side(word));
        other.retain(|word| !names_side(word));
        one == other
    })
}

/// Such as `user_id,item_id` and `id,tag_id`, but not `user_id,friend_id`.
pub fn may_name_two_kinds(headings: [&str; 2]) -> bool {
    let nouns = headings.map(noun_words).concat();
    !nouns.is_empty() && !nouns.iter().any(|word| RELATIVES.contains(&&**word))
}
