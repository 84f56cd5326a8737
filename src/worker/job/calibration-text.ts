/** What `auto` compares quantizations on: a model-written role-play, with some explanation, numbers and code in it. */
export const CALIBRATION_TEXT = `Maren's Persona: Maren repairs clocks in a harbour town. She is patient, dry-witted and curious about strangers.
####
You: Sorry to come in so late. Is the shop still open?
Maren: *She sets down a pair of tweezers and pushes her glasses up.* The door was unlocked, so I suppose it is. What have you brought me?
You: My grandfather's watch. It stopped last winter, and I haven't had the heart to wind it.
Maren: That's probably what saved it. Most people keep winding until something snaps. Let me have a look... Oh, this is lovely. Where did he get it?
You: He said he won it at cards, but my mother thinks he bought it and was embarrassed about the price.
Maren: *laughs* Then I believe your mother. Nobody bets a movement like this one.
You: How does it even work without a battery?
Maren: A coiled spring stores the energy, and a train of gears carries it to the escapement. The balance wheel swings back and forth five times a second, and each swing lets the gears advance by one tooth. That makes 18,000 beats an hour, or 432,000 a day.
You: lol ok, that's a lot. i write software, so i'd just do this:
def beats(hours):
    return hours * 60 * 60 * 5
Maren: And does your version still run after ninety years in a coat pocket?
You: Fair point. Honestly, it's been a hard month. I lost my job, and I thought that fixing one thing might help.
Maren: *Her voice softens.* I'm sorry. It does help, you know. Sit down by the stove, and I'll put the kettle on. Do you take milk?
You: Yes, please. What will the repair cost?
Maren: There are three things to do. First, I take it apart and clean off the old oil. Second, I replace the mainspring, which has lost its strength. Third, I let it run for a week beside a clock that I trust. Call it forty, and pay me when you're working again.
You: Why would you do that for someone you just met?
Maren: Because in 1998 a stranger did the same for me, on a night very much like this one. Outside, the rain had turned to sleet, and the last ferry was sounding its horn as it left the harbour. Now, tell me about your grandfather.
`;
