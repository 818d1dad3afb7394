// Runs in a worker, so that the page can end a regular expression that takes too long. It is first sent a list of
// texts, and answers each pattern after that with the indexes of the texts that match.

/** @type {string[]} */
let texts = [];

onmessage = ({ data }) => {
    if (Array.isArray(data)) texts = data;
    else postMessage(texts.flatMap((text, index) => (data.test(text) ? [index] : [])));
};
postMessage("ready");
