"""The words that reading a reply depends on, as data. A new word or language goes here.

Each column is a list with commas between its entries. Letter case does not matter.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Language:
    """The words of one language, which are one row of the table."""

    answer_is: str  # The answer follows these words.
    headings: str  # The answer follows these and a colon.
    denials: str  # They deny what follows.
    or_words: str
    and_words: str
    scales: Mapping[int, str]  # By power of ten.
    months: str  # January first. Any start of three letters or more counts too.
    late_denials: str = ""  # They deny what they follow.
    fillers: str = ""  # They can stand between a denial and what it denies.
    reasons: str = ""  # An answer ends where its reason starts.
    second_thoughts: str = ""  # A sentence that opens so takes the answer back.
    asides: str = ""  # After "the answer is", these talk about it and do not give it.
    nothing: str = ""  # An answer that is an empty list.
    minus: str = ""
    # Common words that English lacks, in the languages that write 1,234.5 as 1.234,5.
    decimal_comma_signs: str = ""


LANGUAGES = {
    "English": Language(
        answer_is="the answer is, my answer is, our answer is, so answer is, final answer is, "
        "correct answer is, right answer is, best answer is, likely answer is, "
        "the answer would be, the answer should be, the answer must be, "
        "answer to the question is, answer to this question is, answer to your question is, "
        "correct option is, best option is, correct choice is, best choice is",
        headings="answer, final answer, correct answer, best answer, my answer, the answer, "
        "correct option",
        denials="not, never, cannot, 't, non-, neither, rather than, instead of",
        late_denials="is wrong, is incorrect, is not correct, is not right, is not the answer, "
        "isn't correct, isn't right, isn't the answer, are wrong, are incorrect",
        fillers="a, an, the, in, be, very, really, at all, option",
        or_words="or, nor, maybe, perhaps, possibly",
        and_words="and",
        reasons="because, since, as it, as the",
        second_thoughts="wait, but wait, no wait, oops, correction",
        asides="based on, correct, helpful, clear, simple, supported, found, given in, stated in, "
        "derived, obtained, calculated, because, as follows",
        nothing="none, nothing, n/a",
        minus="minus, negative",
        scales={
            2: "hundred",
            3: "thousand",
            5: "lakh, lakhs",
            6: "million, millions, mn",
            7: "crore, crores",
            9: "billion, billions, bn",
            12: "trillion, trillions",
        },
        months="january, february, march, april, may, june, july, august, september, october, "
        "november, december",
    ),
    "Chinese": Language(
        answer_is="答案是, 答案为, 答案為, 答案应该是, 答案选, 故选",
        headings="答案, 答, 最终答案, 最終答案, 正确答案, 正確答案",
        denials="不, 非, 没有, 沒有",
        fillers="是, 太, 很, 算, 属于",
        or_words="或, 或者, 还是",
        and_words="和, 与, 及, 以及",
        reasons="因为, 因為",
        nothing="无, 没有",
        minus="负, 負",
        scales={1: "十", 2: "百", 3: "千", 4: "万, 萬", 8: "亿, 億", 12: "兆"},
        months="",
    ),
    "Hindi": Language(
        answer_is="उत्तर है, जवाब है",
        headings="उत्तर, अंतिम उत्तर, सही उत्तर, जवाब",
        denials="गैर-",
        late_denials="नहीं",
        or_words="या, अथवा",
        and_words="और",
        reasons="क्योंकि",
        scales={2: "सौ", 3: "हज़ार, हजार", 5: "लाख", 6: "मिलियन", 7: "करोड़", 9: "अरब"},
        months="जनवरी, फरवरी, मार्च, अप्रैल, मई, जून, जुलाई, अगस्त, सितंबर, अक्टूबर, नवंबर, दिसंबर",
    ),
    "Spanish": Language(
        answer_is="la respuesta es, mi respuesta es, respuesta final es, respuesta correcta es",
        headings="respuesta, respuesta final, respuesta correcta",
        # A bare "no" is a label in English, and means "in the" in Portuguese.
        denials="no es, no son, no era, no fue, no está, no parece, no sería, nunca, ni, tampoco",
        fillers="un, una, el, la, en, muy, nada",
        or_words="quizás, quizá, tal vez",
        and_words="y",
        reasons="porque, ya que",
        second_thoughts="espera",
        nothing="ninguno, ninguna",
        minus="menos",
        scales={3: "mil", 6: "millón, millon, millones", 12: "billón, billones"},
        months="enero, febrero, marzo, abril, mayo, junio, julio, agosto, septiembre, octubre, "
        "noviembre, diciembre",
        decimal_comma_signs="es, el, los, las, una, respuesta, tiene, unos, habitantes",
    ),
    "French": Language(
        answer_is="la réponse est, ma réponse est, réponse finale est, bonne réponse est, "
        "réponse correcte est",
        headings="réponse, réponse finale, bonne réponse",
        denials="pas, non, jamais, ni",
        fillers="un, une, le, la, à, du tout, très, vraiment",
        or_words="ou, peut-être",
        and_words="et",
        reasons="parce que, parce qu', puisque",
        second_thoughts="attendez",
        nothing="aucun, aucune",
        minus="moins",
        scales={3: "mille", 9: "milliard, milliards"},
        months="janvier, février, mars, avril, mai, juin, juillet, août, septembre, octobre, "
        "novembre, décembre",
        decimal_comma_signs="est, les, une, sont, réponse, environ",
    ),
    "Arabic": Language(
        answer_is="الإجابة هي, الجواب هو, الإجابة الصحيحة هي, الإجابة النهائية هي",
        headings="الإجابة, الجواب, الإجابة النهائية, الإجابة الصحيحة",
        denials="ليس, ليست, غير",
        or_words="أو",
        and_words="و",
        reasons="لأن",
        minus="سالب",
        scales={3: "ألف, آلاف", 6: "مليون, ملايين", 9: "مليار, مليارات"},
        months="يناير, فبراير, مارس, أبريل, مايو, يونيو, يوليو, أغسطس, سبتمبر, أكتوبر, نوفمبر, "
        "ديسمبر",
    ),
    "Bengali": Language(
        answer_is="উত্তর হল, উত্তর হলো",
        headings="উত্তর, চূড়ান্ত উত্তর",
        denials="",
        late_denials="নয়",
        or_words="বা, অথবা",
        and_words="এবং",
        scales={3: "হাজার", 5: "লাখ, লক্ষ", 7: "কোটি"},
        months=("জানুয়ারি, ফেব্রুয়ারি, মার্চ, এপ্রিল, মে, জুন, জুলাই, আগস্ট, সেপ্টেম্বর, অক্টোবর, নভেম্বর, ডিসেম্বর"),
    ),
    "Portuguese": Language(
        answer_is="a resposta é, minha resposta é, resposta final é, resposta correta é",
        headings="resposta, resposta final, resposta correta",
        denials="não, nem, nunca",
        fillers="é, são, foi, está, parece, um, uma, o, em, muito",
        or_words="ou, talvez",
        and_words="e",
        reasons="porque, pois",
        nothing="nenhum, nenhuma",
        scales={6: "milhão, milhões", 9: "bilhão, bilhões", 12: "trilhão, trilhões"},
        months="janeiro, fevereiro, março, abril, maio, junho, julho, agosto, setembro, outubro, "
        "novembro, dezembro",
        decimal_comma_signs="é, são, uma, resposta, tem, cerca",
    ),
    "Russian": Language(
        answer_is="ответ —, ответ -, ответ равен, ответом будет",
        headings="ответ, окончательный ответ, итоговый ответ, правильный ответ",
        denials="не, ни",
        fillers="в, очень, является",
        or_words="или, либо, возможно",
        and_words="и",
        reasons="потому что, так как, поскольку",
        second_thoughts="подождите",
        nothing="ничего",
        minus="минус",
        scales={
            3: "тысяча, тысячи, тысяч, тыс",
            6: "миллион, миллиона, миллионов, млн",
            9: "миллиард, миллиарда, миллиардов, млрд",
            12: "триллион, триллиона, триллионов, трлн",
        },
        months="января, февраля, марта, апреля, мая, июня, июля, августа, сентября, октября, "
        "ноября, декабря",
        decimal_comma_signs="ответ, это, равно, всего, итого, составляет, около",
    ),
    "Indonesian": Language(
        answer_is="jawabannya adalah, jawaban akhirnya adalah, jawaban yang benar adalah",
        headings="jawaban, jawaban akhir",
        denials="tidak, bukan",
        fillers="terlalu",
        or_words="atau, mungkin",
        and_words="dan",
        reasons="karena",
        nothing="tidak ada",
        scales={3: "ribu", 6: "juta", 9: "miliar", 12: "triliun"},
        months="januari, februari, maret, april, mei, juni, juli, agustus, september, oktober, "
        "november, desember",
        decimal_comma_signs="adalah, jawaban, jawabannya, yang, sekitar",
    ),
    "German": Language(
        answer_is="antwort ist, antwort lautet, lautet die antwort, ist die antwort, "
        "lösung ist, lösung lautet",
        headings="antwort, endgültige antwort, finale antwort, richtige antwort, endantwort",
        denials="nicht, kein, keine, keineswegs, niemals, nie, weder",
        late_denials="ist es nicht, ist das nicht, ist falsch",
        fillers="ein, eine, der, die, das, sehr, wirklich",
        or_words="oder, noch, vielleicht",
        and_words="und",
        reasons="weil, denn",
        second_thoughts="warte, korrektur",
        nothing="keine, nichts",
        scales={3: "tausend, tsd", 6: "millionen, mio", 9: "milliarde, milliarden, mrd"},
        months="januar, februar, märz, april, mai, juni, juli, august, september, oktober, "
        "november, dezember",
        decimal_comma_signs="ist, sind, der, das, es, antwort, beträgt, etwa, einwohner",
    ),
    "Japanese": Language(
        answer_is="答えは, 正解は, 回答は, 解答は",
        headings="答え, 正解, 回答, 解答, 最終回答, 最終的な答え",
        denials="",
        late_denials="ではな, ではありません, ではございません, じゃな, じゃありません, "
        "でない, とは言え",
        fillers="的",
        or_words="または, あるいは, もしくは",
        and_words="と, および",
        reasons="なぜなら",
        nothing="なし",
        minus="マイナス",
        scales={},  # They are the Chinese ones.
        months="",
    ),
    "Turkish": Language(
        answer_is="doğru cevap, doğru yanıt",
        headings="cevap, yanıt, son cevap, nihai cevap",
        denials="",
        late_denials="değil, değildir",
        or_words="veya, ya da, belki",
        and_words="ve",
        reasons="çünkü",
        nothing="hiçbiri",
        minus="eksi",
        scales={3: "bin", 6: "milyon", 9: "milyar", 12: "trilyon"},
        months="ocak, şubat, mart, nisan, mayıs, haziran, temmuz, ağustos, eylül, ekim, kasım, "
        "aralık",
        decimal_comma_signs="cevap, yanıt, toplam, yaklaşık",
    ),
    "Korean": Language(
        answer_is="정답은, 답은",
        headings="정답, 답, 최종 답, 최종 답변, 최종 정답",
        denials="",
        late_denials="아니, 아닙, 아님, 아닌, 아냐, 지 않",
        fillers="이, 가, 은, 는, 적, 하",
        or_words="또는, 혹은",
        and_words="와, 과, 및",
        reasons="왜냐하면",
        nothing="없음",
        minus="마이너스",
        scales={2: "백", 3: "천", 4: "만", 8: "억", 12: "조"},
        months="",
    ),
    "Vietnamese": Language(
        answer_is="đáp án là, câu trả lời là, đáp án đúng là",
        headings="đáp án, câu trả lời, đáp số",
        denials="không, chẳng",
        fillers="phải, là",
        or_words="hoặc",
        and_words="và",
        reasons="bởi vì",
        minus="âm",
        scales={3: "nghìn, ngàn", 6: "triệu", 9: "tỷ, tỉ"},
        months="",
        decimal_comma_signs="là, đáp, khoảng",
    ),
    "Italian": Language(
        answer_is="la risposta è, risposta finale è, risposta corretta è",
        headings="risposta, risposta finale, risposta corretta",
        denials="non, né",
        fillers="è, sono, sembra, un, una, il, molto, affatto",
        or_words="oppure, forse",
        and_words="e",
        reasons="perché, poiché",
        nothing="nessuno, nessuna",
        minus="meno",
        scales={3: "mila", 6: "milione, milioni", 9: "miliardo, miliardi"},
        months="gennaio, febbraio, marzo, aprile, maggio, giugno, luglio, agosto, settembre, "
        "ottobre, novembre, dicembre",
        decimal_comma_signs="è, sono, il, risposta, abitanti",
    ),
    "Dutch": Language(
        answer_is="antwoord is",
        headings="antwoord, eindantwoord",
        denials="niet, geen, nooit",
        fillers="een, de, het, erg",
        or_words="misschien",
        and_words="en",
        reasons="omdat",
        nothing="geen",
        scales={3: "duizend", 6: "miljoen", 9: "miljard"},
        months="januari, februari, maart, april, mei, juni, juli, augustus, september, oktober, "
        "november, december",
        decimal_comma_signs="het, een, zijn, antwoord",
    ),
    "Polish": Language(
        answer_is="odpowiedź to, odpowiedzią jest, odpowiedź brzmi",
        headings="odpowiedź, ostateczna odpowiedź",
        denials="nie, ani",
        fillers="jest, to, zbyt",
        or_words="lub, albo",
        and_words="i, oraz",
        reasons="ponieważ",
        nothing="brak",
        scales={
            3: "tysiąc, tysiące, tysięcy, tys",
            6: "milion, miliony, milionów, mln",
            9: "miliard, miliardy, miliardów, mld",
        },
        months="stycznia, lutego, marca, kwietnia, maja, czerwca, lipca, sierpnia, września, "
        "października, listopada, grudnia",
        decimal_comma_signs="odpowiedź, wynosi, około",
    ),
    "Thai": Language(
        answer_is="คำตอบคือ",
        headings="คำตอบ",
        denials="ไม่",
        fillers="ใช่",
        or_words="หรือ",
        and_words="และ",
        scales={3: "พัน", 4: "หมื่น", 5: "แสน", 6: "ล้าน"},
        months="",
    ),
}

# These mean "or" only between two numbers or two answers. Elsewhere they are other words.
SOMETIMES_OR = ["o", "u", "of", "か", "eller", "tai", "nebo", "vagy", "sau", "або"]
# Option letters that are also words, where they open a sentence. The last two are Russian.
LETTER_WORDS = ("A", "I", "O", "Y", "\u0410", "\u0412")
# An article is never followed by one of these, so "A because" names an option.
AFTER_AN_OPTION = (
    "is was has does would could should must might may can cannot will and or nor but because "
    "since as so if given due based for with in on at of over than then here which it the a "
    "ist est es é è weil porque"
)
# "One" is left out, since it is so often no number.
NUMBER_WORDS = {
    "two": 2,
    "three": 3,
    "four": 4,
    "five": 5,
    "six": 6,
    "seven": 7,
    "eight": 8,
    "nine": 9,
    "ten": 10,
}

# By these words a server says that it is down.
OUTAGE_WORDS = (
    "error overloaded unavailable timeout busy unauthorized forbidden throttled ratelimited "
    "exception failure maintenance offline undefined retry again later capacity quota "
    "fehler erreur erro errore ошибка"
)
# Beside the number in an expected answer, these change its value.
CALCULATIONS = (
    "sin cos tan log ln exp sqrt than least most not squared cubed pi dozen half times plus "
    "over under above below between"
)

# Each unit's name, and the other ways to write it. A symbol keeps its letter case.
UNITS = {
    "%": "percent, per cent, pct, prozent, procent, por ciento, por cento, pour cent, percento, "
    "процент, процента, процентов, persen, パーセント, 퍼센트, ٪",
    "$": "USD, dollar, dollars, dólar, dólares, долларов, 美元, ドル, 달러",
    "¢": "cent, cents",
    "€": "EUR, euro, euros, евро, 欧元, ユーロ",
    "£": "GBP, pound, pounds",
    "¥": "JPY, CNY, RMB, yen, yuan, 円, 元",
    "₹": "INR, Rs, rupee, rupees, रुपये",
    "₽": "RUB, руб, рубля, рублей",
    "₩": "KRW, 원",
    "₺": "TL, lira",
    "₫": "VND, đồng",
    "BRL": "reais",
    "IDR": "Rp, rupiah",
    "PLN": "zł",
    "CHF": "franken, francs",
    "K": "kelvin, kelvins",
    "°C": "celsius, degrees celsius, degrees c, grad celsius, degrees, degree, °",
    "°F": "fahrenheit, degrees fahrenheit, degrees f, degrees, degree, °",
    "rad": "radian, radians",
    "mm": "millimeter, millimeters, millimetre, millimetres, 毫米, мм",
    "cm": "centimeter, centimeters, centimetre, centimetres, zentimeter, 厘米, см",
    "m": "meter, meters, metre, metres, metros, mètres, метров, 米, メートル, м",
    "km": "kilometer, kilometers, kilometre, kilometres, kilómetros, kilomètres, 公里, 千米, км",
    "inch": "inches",
    "ft": "foot, feet",
    "yd": "yard, yards",
    "mi": "mile, miles, meilen, millas, 英里",
    "mi/h": "mph",
    "km/h": "kph, kmh",
    "mg": "milligram, milligrams, 毫克",
    "g": "gram, grams, gramm, gramos, 克, г",
    "kg": "kilogram, kilograms, kilogramm, kilogramos, kilo, kilos, 千克, 公斤, кг",
    "tonne": "tonnes, ton, tons, tonnen, 吨",
    "lb": "lbs, pound, pounds",
    "oz": "ounce, ounces",
    "mL": "ml, milliliter, milliliters, millilitre, millilitres, 毫升, мл",
    "L": "l, liter, liters, litre, litres, litros, 升, л",
    "gal": "gallon, gallons",
    "ms": "millisecond, milliseconds",
    "s": "sec, secs, second, seconds, sekunden, segundos, secondes, секунд, 秒",
    "min": "mins, minute, minutes, minuten, minutos, минут, 分钟",
    "h": "hr, hrs, hour, hours, stunde, stunden, horas, heures, часа, часов, 小时, 時間",
    "day": "days, tage, días, dias, jours, дней, 天",
    "week": "weeks, wochen, semanas, semaines",
    "month": "months, monate, meses, mois",
    "year": "years, jahre, años, anos, ans, лет",
    "J": "joule, joules",
    "N": "newton, newtons",
    "V": "volt, volts",
    "W": "watt, watts",
    "kW": "kilowatt, kilowatts, 千瓦",
    "Hz": "hertz",
    "Pa": "pascal, pascals",
    "cal": "calorie, calories",
    "kcal": "calorie, calories, 千卡",
    "mol": "mole, moles",
    "Ω": "ohm, ohms",
}
# Units that have one spelling.
SYMBOLS = "nm μm μg μL mmol kJ MJ kN mV kV mA mW MW GW Wh kWh MWh kHz MHz GHz hPa kPa MPa atm psi "
SYMBOLS += "eV kB KB MB GB TB"


def entries(column: str) -> list[str]:
    return [entry for entry in column.split(", ") if entry]


def in_any_language(column: Callable[[Language], str]) -> list[str]:
    """Return one column's entries, the longest first."""
    found = {entry for language in LANGUAGES.values() for entry in entries(column(language))}
    return sorted(found, key=lambda entry: (-len(entry), entry))
