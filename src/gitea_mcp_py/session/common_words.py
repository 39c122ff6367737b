"""The words that tell nothing about where a text is from."""

# The words of everyday replies and commit messages, in their plain forms. Words under four letters never count.
COMMON_TEXT = """
able about above accept actual added address after again against agree allow almost along already also always another
answer anyone anything appear appreciate approve around assert async available avoid await away back base because been
before behavior behaviour being believe below best better between bool both branch break broken bugfix build bump call
came cannot case catch cause change changelog check class clean cleanup clear close code come comment commit config
confirm const contribution correct could couldn create current data default delete dependencies dependency describe
description detail didn different documentation docs does doesn done down draft duplicate during each earlier early
easy either elif else empty enough error even every everything exact example except expect explain export fail failure
false feature feel file find fine first follow following format found free from full func function further give given
glad going good great handle happen happy have hello help here hope however http https idea implement import improve
include info information init initial input inside instead into issue itself just keep know known label land last
later latest leave less lgtm like line link list little long look made main maintainer make many master maybe mean
merge message method might minor missing more most move much must name need never next nice none note nothing null
number object once only open option other otherwise over package part pass patch path planned please point possible
print probably problem project provide public pull push question quick quite raise rather read readme ready real reason
refactor release remove rename reopen replace reply report repo repository reproduce request require resolve response
rest result return revert review right running said same seem self send sent share ship shortly should show side simple
since small some someone something soon sorry start state static step still string such suggest suggestion support sure
take team tell test text than thank that their them then there these they thing think this those though through time
today together tomorrow track triage tried true type typo under unless until update upgrade upstream used useful user
using value version very void wait want week welcome well went were what when where whether which while will with
within without work would write written wrong your yours
"""
COMMON_WORDS = frozenset(COMMON_TEXT.split())
